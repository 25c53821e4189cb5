import { apply as mergePatch } from "tiny-merge-patch";
import { ports } from "../../kubeadm/paths.ts";
import { familyOf, type Family } from "../../spec/cidr.ts";
import type { Addon, Cluster, HelmChart } from "../../spec/cluster.ts";
import { stacked } from "../../spec/reading/tree.ts";

type Chart = (cluster: Cluster, mtu: number | undefined) => Omit<HelmChart, "wait">;

const podRange = ({ network }: Cluster, family: Family): string | undefined =>
  network.podCIDRs.find((cidr) => familyOf(cidr) === family);

/** Flannel takes the first of these interfaces that a node has. With none named, it takes that of the default route. */
function flannelArguments({ pools }: Cluster): string[] | undefined {
  const named = [...new Set(pools.flatMap(({ nodeInterface }) => nodeInterface ?? []))];
  return named.length > 0 ? ["--ip-masq", "--kube-subnet-mgr", ...named.map((name) => `--iface=${name}`)] : undefined;
}

const flannel: Chart = (cluster, mtu) => ({
  chart: "flannel",
  repo: "https://flannel-io.github.io/flannel",
  version: "v0.28.9",
  namespace: "kube-flannel",
  values: {
    podCidr: podRange(cluster, 4) ?? "",
    podCidrv6: podRange(cluster, 6),
    netpol: { enabled: cluster.network.enforcePolicies },
    flannel: { mtu, args: flannelArguments(cluster) },
  },
});

const calico: Chart = ({ network, kubernetes }, mtu) => ({
  chart: "tigera-operator",
  repo: "https://docs.tigera.io/calico/charts",
  version: "v3.31.7",
  namespace: "tigera-operator",
  values: {
    installation: {
      calicoNetwork: {
        // VXLAN crosses routers and clouds that drop BGP or IP-in-IP.
        bgp: "Disabled",
        ipPools: network.podCIDRs.map((cidr) => ({ cidr, encapsulation: "VXLAN" })),
        linuxDataplane: kubernetes.kubeProxy.mode === "nftables" ? "Nftables" : "Iptables",
        ...Object.fromEntries(
          network.podCIDRs.map((cidr) => [
            `nodeAddressAutodetectionV${familyOf(cidr)}`,
            { kubernetes: "NodeInternalIP" },
          ]),
        ),
        mtu,
      },
    },
  },
});

const cilium: Chart = (cluster, mtu) => ({
  chart: "cilium",
  repo: "https://helm.cilium.io",
  version: "1.19.6",
  namespace: "kube-system",
  values: {
    ipam: { mode: "kubernetes" },
    ipv4: { enabled: podRange(cluster, 4) !== undefined },
    ipv6: { enabled: podRange(cluster, 6) !== undefined },
    underlayProtocol: `ipv${familyOf(cluster.network.podCIDRs[0] ?? "")}`,
    kubeProxyReplacement: !cluster.kubernetes.kubeProxy.enabled,
    // With no kube-proxy, the API's Service address is dead until Cilium itself runs.
    k8sServiceHost: "127.0.0.1",
    k8sServicePort: ports.balancer,
    MTU: mtu,
  },
});

/**
 * The network plugin as an add-on, unless it is `bridge` or `none`. What its `valuesFiles` hold goes over the values that
 * keeladm derives. Its `values` come last, and are a JSON Merge Patch.
 */
export function cniAddon(cluster: Cluster, fromFiles: HelmChart["values"] = {}): Addon | undefined {
  const { name, chart, version, mtu, values } = cluster.network.cni;
  if (name === "bridge" || name === "none") return undefined;
  const standard = { flannel, calico, cilium }[name](cluster, mtu);
  const helm: HelmChart = {
    ...standard,
    ...(chart && { chart, repo: undefined }),
    version: version ?? standard.version,
    values: mergePatch(stacked(standard.values, fromFiles), values) as HelmChart["values"],
    // Its pods may need nodes that have yet to join. It is known to work once the nodes turn Ready.
    wait: false,
  };
  return { name, helm };
}

/** RHEL 8 has what Cilium needs in its 4.18. */
export function runsCilium(kernel: string): boolean {
  const [major = 0, minor = 0] = kernel.split(/\D/).map(Number);
  return major > 5 || (major === 5 && minor >= 10) || kernel.includes(".el8");
}
