import ipaddr from "ipaddr.js";
import type { HostFile } from "../../clients/host/files.ts";
import { ports } from "../../kubeadm/paths.ts";
import type { HostNetwork } from "../../node/networks.ts";
import { nodePaths } from "../../node/paths.ts";
import { contains, familyOf } from "../../spec/cidr.ts";
import type { Keepalived } from "../../spec/cluster.ts";

/** The link whose own network holds a virtual IP. */
export function linkFor(address: string, networks: readonly HostNetwork[]): string | undefined {
  return networks.find((network) => network.address !== address && contains(network.cidr, address))?.interface;
}

/** Two clusters on one segment have different addresses, and so nearly always different ids. */
function routerIdOf({ routerId }: Keepalived, address: string, index: number): number {
  const chosen = routerId === undefined ? (ipaddr.parse(address).toByteArray().at(-1) ?? 0) : routerId + index;
  return chosen % 255 || 255;
}

/**
 * All control planes are equals, and none takes an address back, since each move breaks connections. They find each other
 * by multicast, so this does not change when one comes or goes. As a host address, and for IPv6 a deprecated one, a virtual
 * IP is never the source of a connection, which etcd would refuse.
 */
export function virtualIpFile(keepalived: Keepalived, networks: readonly HostNetwork[]): HostFile {
  const instances = keepalived.addresses.map(
    (address, index) => `
vrrp_instance api_${index} {
  interface ${linkFor(address, networks)}
  virtual_router_id ${routerIdOf(keepalived, address, index)}
  state BACKUP
  nopreempt
  advert_int 0.5
  virtual_ipaddress {
    ${address}${familyOf(address) === 4 ? "/32" : "/128 preferred_lft 0"}
  }
  track_script {
    api_is_ready
  }
}
`,
  );
  const content = `global_defs {
  vrrp_version 3
  script_user nobody
  enable_script_security
}

vrrp_script api_is_ready {
  script "/usr/bin/curl --silent --fail --insecure --max-time 2 --output /dev/null https://127.0.0.1:${ports.api}/readyz"
  interval 1
  timeout 3
  fall 2
  rise 2
  init_fail
}
${instances.join("")}`;
  return { path: nodePaths.virtualIpConfig, content, mode: 0o644 };
}
