import { familyOf, overlaps, prefixLength } from "../cidr.ts";
import type { Finding } from "../file-error.ts";
import { resolveNetwork } from "../resolve.ts";
import type { ClusterFile } from "../schema.ts";
import { checkNodeMasks, maskFlagOf, mostNodeBits, nodeMaskOf } from "./node-masks.ts";
import { writtenFlags } from "./written-flags.ts";

/** The prefix lengths that kubeadm takes for Services. */
const lengths = {
  4: { widest: 12, narrowest: 28 },
  6: { widest: 108, narrowest: 124 },
} as const;

export function* checkNetwork(spec: ClusterFile["spec"], nodes: number): Generator<Finding> {
  const network = resolveNetwork(spec);
  const ranges = (["serviceCIDRs", "podCIDRs"] as const).flatMap((key) =>
    network[key].map((cidr, index) => ({ key, cidr, index, path: ["spec", "network", key, index] })),
  );
  const flags = writtenFlags(spec, "controllerManager");
  const badMasks = [...checkNodeMasks(flags, network.podCIDRs)];
  if (badMasks.length > 0) return yield* badMasks;
  for (const [position, { key, cidr, index, path }] of ranges.entries()) {
    const other = ranges.slice(0, position).find((earlier) => overlaps(earlier.cidr, cidr));
    const [family, bits] = [familyOf(cidr), prefixLength(cidr)];
    const { widest, narrowest } = lengths[family];
    const nodeBits = nodeMaskOf(flags, family);
    const remedy = `change it, or set kubernetes.controllerManager.extraArgs.${maskFlagOf(family)}`;
    if (other) yield { path, message: `${key} ${cidr} overlaps ${other.key} ${other.cidr}` };
    else if (index > 0 && family === familyOf(network[key][0] ?? "")) {
      if (spec.network[key]) yield { path, message: `${key} takes one range of each family` };
    } else if (key === "serviceCIDRs" && (bits < widest || bits > narrowest)) {
      yield { path, message: `${key} ${cidr} must be from /${widest} to /${narrowest}` };
    } else if (key === "podCIDRs" && 2 ** (nodeBits - bits) < nodes) {
      yield {
        path,
        message: `${key} ${cidr} is too small: each of the ${nodes} nodes takes a /${nodeBits}; ${remedy}`,
      };
    } else if (key === "podCIDRs" && nodeBits - bits > mostNodeBits) {
      yield {
        path,
        message: `${key} ${cidr} is too large: Kubernetes allows /${nodeBits - mostNodeBits} at most when a node takes a /${nodeBits}; ${remedy}`,
      };
    }
  }
  const [pods, services] = [network.podCIDRs, network.serviceCIDRs].map((list) =>
    [...new Set(list.map((cidr) => `IPv${familyOf(cidr)}`))].join(" and "),
  );
  if (pods !== services) {
    const message = `serviceCIDRs is ${services}, but podCIDRs is ${pods}; they need the same families in the same order`;
    yield { path: ["spec", "network", "serviceCIDRs"], message };
  }
}
