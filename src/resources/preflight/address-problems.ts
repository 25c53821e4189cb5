import { linkOf } from "../../node/networks.ts";
import { linkFor } from "../balancer/virtual-ip.ts";
import { contains, familyOf } from "../../spec/cidr.ts";
import { hasJoined, type ReachedNode, type ClusterState } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";

export function* addressProblems(
  node: ReachedNode,
  { cluster, controlPlanes, workers }: ClusterState,
): Generator<string> {
  const { address, secondAddress, facts, machine, pool } = node;
  const { podCIDRs, serviceCIDRs, cni } = cluster.network;
  const [family, secondFamily] = podCIDRs.map((cidr) => `IPv${familyOf(cidr)}`);
  const link = linkOf(facts.networks, address);
  if (address === undefined && pool.nodeInterface) return yield `it has no ${family} address on ${pool.nodeInterface}`;
  if (address === undefined)
    return yield `it has no default route to take an ${family} address from; set privateAddress`;
  // One that has joined is refused as a clone.
  if (link === undefined && facts.record) return;
  if (link === undefined) return yield `none of its interfaces has the address ${address}`;
  if (machine.privateAddress ? machine.privateAddress !== address : (pool.nodeInterface ?? link) !== link)
    yield `it joined with the address ${address}; to change that, prune it and add it again`;
  for (const virtual of isControlPlane(node) ? (cluster.api.loadBalancer?.keepalived?.addresses ?? []) : []) {
    if (!linkFor(virtual, facts.networks))
      yield `none of its networks holds the virtual IP ${virtual}, or that is its own address`;
  }
  if (hasJoined(node)) return;

  if (secondFamily && !secondAddress) yield `it has no ${secondFamily} address on ${link}, which dual stack needs`;
  for (const key of ["address", "secondAddress"] as const) {
    const network = facts.networks.find((candidate) => candidate.address === node[key]);
    if (!network) continue;
    const range = [...podCIDRs, ...serviceCIDRs].find((cidr) => contains(cidr, network.address));
    if (range) yield `its address ${network.address} lies inside the cluster's own range ${range}; change spec.network`;
    const first = (controlPlanes.length > 0 ? controlPlanes : workers).find(
      (candidate) => candidate[key] !== undefined,
    );
    if (cni.name === "bridge" && first && !contains(network.cidr, first[key] ?? ""))
      yield `its network ${network.cidr} does not hold ${first.name} (${first[key]}), and cni: bridge needs all nodes on one segment`;
  }
}
