// What a cloud holds of one machine, and how that stands.
import { familyOf } from "../../spec/cidr.ts";
import type { Cluster } from "../../spec/cluster.ts";
import type { Machine } from "../machine.ts";
import type { FloatingIp, Port, Server } from "./resources.ts";
import type { Survey } from "./survey.ts";
import { metadataKeys, partsNamed, type Owned } from "./tags.ts";

export interface MachineParts {
  readonly server: Owned<Server> | undefined;
  readonly port: Owned<Port> | undefined;
  readonly floatingIp: Owned<FloatingIp> | undefined;
  /** Servers of the same name that never became the machine, as when two first runs crossed. */
  readonly strays: readonly Owned<Server>[];
}

/** Whether keeladm has yet to log in and replace its host key, and so has put nothing on it. */
export const isUntouched = ({ metadata }: Server): boolean => metadata[metadataKeys.injectedKey] !== undefined;
export const isGoing = (server: Server): boolean =>
  server["OS-EXT-STS:task_state"] === "deleting" || server.status === "SOFT_DELETED";
export const isBeyondRepair = (server: Server): boolean => server.status === "ERROR" || isGoing(server);

export function partsOf({ servers, ports, floatingIps }: Survey, name: string): MachineParts {
  const rank = (server: Server): number => (isUntouched(server) ? (server.status === "ERROR" ? 2 : 1) : 0);
  const [server, ...others] = partsNamed(servers, name).sort((a, b) => rank(a) - rank(b));
  const named = partsNamed(ports, name);
  const port = named.find(({ device_id }) => device_id === server?.id) ?? named[0];
  return { server, port, floatingIp: partsNamed(floatingIps, name)[0], strays: others.filter(isUntouched) };
}

export function stateOf(server: Server | undefined): Machine["state"] {
  if (!server || isGoing(server) || isUntouched(server)) return "absent";
  if (server.status === "ERROR") return "failed";
  return server.status === "SHUTOFF" ? "stopped" : "running";
}

export const publicAddressOf = ({ floatingIp }: Pick<MachineParts, "floatingIp">): string | undefined =>
  floatingIp?.port_id ? floatingIp.floating_ip_address : undefined;

/** The one at which nodes reach each other. */
export const fixedIpOf = ({ network }: Cluster, port: Port | undefined): Port["fixed_ips"][number] | undefined =>
  port?.fixed_ips.find(({ ip_address }) => familyOf(ip_address) === familyOf(network.podCIDRs[0] ?? ""));
