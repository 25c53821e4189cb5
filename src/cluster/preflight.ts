import { runsCilium } from "../addons/cni.ts";
import { labelOf } from "../host/connections.ts";
import { unsupportedSettings } from "../kubeadm/differences.ts";
import { ports } from "../kubeadm/paths.ts";
import { minorOf, oldestMinor } from "../kubeadm/versions.ts";
import { healthChecks } from "../node/components.ts";
import type { Facts } from "../node/facts.ts";
import { nodePaths, units } from "../node/paths.ts";
import { contains } from "../spec/cidr.ts";
import { isNodeName } from "../spec/values.ts";
import { isControlPlane, memberOf, whereIs } from "./observed.ts";
import type { Problem } from "./problem.ts";
import { hasJoined, mustJoin, type ListedNode, type Situation } from "./situation.ts";

type Reached = ListedNode & { readonly facts: Facts };

const oldestNode = 20;
const oldestHaproxy = 2.4;
const allowedSkewSeconds = 30;
// kubeadm's own minimums.
const controlPlaneNeeds = { cpus: 2, memoryMiB: 1700 };
const controlPlanePorts = [ports.etcdClient, ports.etcdPeer, ...Object.values(healthChecks).map(({ port }) => port)];

/** All that is wrong with the hosts, so that one round of fixes is enough. */
export function preflight(situation: Situation): Problem[] {
  const reached = situation.listed.filter(
    (node): node is Reached => node.facts !== undefined && node.state !== "foreign",
  );
  const { version } = situation.cluster.kubernetes;
  return [
    ...(minorOf(version) < oldestMinor
      ? [{ message: `keeladm installs Kubernetes 1.${oldestMinor} and later, not ${version}` }]
      : []),
    ...unsupportedSettings(situation.configuration).map((message) => ({ message })),
    ...clashes(reached),
    ...(situation.listed.some(mustJoin) ? clockProblems(situation) : []),
    ...reached.flatMap((node) => [...hostProblems(node, situation)].map((message) => ({ ...whereIs(node), message }))),
  ];
}

function* clashes(nodes: readonly Reached[]): Generator<Problem> {
  const shared = (valueOf: (node: Reached) => string | undefined): [string, string][] => {
    const groups = new Map<string, string[]>();
    for (const node of nodes) {
      const value = valueOf(node);
      if (!value) continue;
      const hosts = groups.get(value) ?? [];
      hosts.push(labelOf(node.machine));
      groups.set(value, hosts);
    }
    return [...groups].filter(([, hosts]) => hosts.length > 1).map(([value, hosts]) => [value, hosts.join(", ")]);
  };
  for (const [name, hosts] of shared((node) => node.name)) {
    yield {
      message: `${hosts} would all be the node ${name}`,
      hint: "Give each its own host name, or write {address: …, name: …} in the file.",
    };
  }
  for (const [address, hosts] of shared((node) => node.address)) {
    yield {
      message: `${hosts} all have the address ${address}`,
      hint: "List each machine once, and set privateAddress where a host has several.",
    };
  }
  for (const [, hosts] of shared((node) => node.facts.machineId)) {
    yield { message: `${hosts} have the same /etc/machine-id: they are one machine, or clones` };
  }
}

/** Each clock is held against the median, in which the operator's has one vote: that may be the one that is wrong. */
export function clockProblems({ listed }: Situation): Problem[] {
  const offsets = listed.flatMap(({ facts }) => facts?.clockOffset ?? []);
  if (offsets.length < 2) return [];
  const sorted = [0, ...offsets].sort((a, b) => a - b);
  const middle = sorted.slice(Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2) + 1);
  const [median = 0] = middle.sort((a, b) => Math.abs(a) - Math.abs(b));
  return listed.flatMap((node) => {
    const { facts } = node;
    const seconds = Math.round(((facts?.clockOffset ?? median) - median) / 1000);
    if (Math.abs(seconds) <= allowedSkewSeconds) return [];
    const amount = Math.abs(seconds) < 120 ? `${Math.abs(seconds)} s` : `${Math.round(Math.abs(seconds) / 60)} min`;
    const message = `its clock is ${amount} ${seconds < 0 ? "behind" : "ahead of"} the others, so certificates would be refused`;
    return [
      {
        ...whereIs(node),
        message,
        hint: "Set the clocks, and keep them right with chrony or systemd-timesyncd.",
      },
    ];
  });
}

function* hostProblems(node: Reached, situation: Situation): Generator<string> {
  const { facts, machine, role } = node;
  if (!facts.systemd) yield "it does not run systemd";
  if (facts.missingPrograms.length > 0) yield `these programs are not installed: ${facts.missingPrograms.join(", ")}`;
  if (!isNodeName(node.name))
    yield `its host name ${JSON.stringify(facts.hostName)} cannot name a node; give it a name in the file`;
  if (machine.name !== undefined && machine.name !== node.name)
    yield `it cannot be renamed to ${machine.name}; prune it and add it again`;
  if (facts.identity && facts.identity.role !== role)
    yield `it cannot change from ${facts.identity.role} to ${role}; prune it and add it again`;
  if (node.state === "adoptable" && !node.record)
    yield `the cluster shows no node of this name${situation.apiFailure ? `: ${situation.apiFailure}` : ""}`;
  if (node.state === "adoptable" && node.record && isControlPlane(node) && !memberOf(node, situation.etcd))
    yield `no etcd member answers to its address ${node.address}; a control plane's node and member must share one`;
  yield* addressProblems(node, situation);
  if (!hasJoined(node) && situation.cluster.network.cni.name === "cilium" && !runsCilium(facts.kernel))
    yield `its kernel is ${facts.kernel}, and Cilium needs 5.10 or later`;
  if (!hasJoined(node)) yield* newNodeProblems(node, situation.cluster.kubernetes.version);
}

function* addressProblems(node: Reached, { cluster, controlPlanes }: Situation): Generator<string> {
  const { address, facts, machine } = node;
  const network = facts.networks.find((candidate) => candidate.address === address);
  if (address === undefined) return yield "it has no default route to take an IPv4 address from; set privateAddress";
  if (!network) return yield `none of its interfaces has the address ${address}`;
  if (machine.privateAddress && machine.privateAddress !== address)
    yield `it joined with the address ${address}; to change that, prune it and add it again`;
  if (hasJoined(node)) return;
  const range = [...cluster.network.podCIDRs, ...cluster.network.serviceCIDRs].find((cidr) => contains(cidr, address));
  if (range) yield `its address ${address} lies inside the cluster's own range ${range}; change spec.network`;
  const first = controlPlanes.find((candidate) => candidate.address !== undefined);
  if (cluster.network.cni.name === "bridge" && first?.address && !contains(network.cidr, first.address)) {
    yield `its network ${network.cidr} does not hold ${first.name} (${first.address}), and cni: bridge needs all nodes on one segment`;
  }
}

function* newNodeProblems(node: Reached, version: string): Generator<string> {
  const { facts } = node;
  // A broken node may not have been asked, but its record tells before it is cleared.
  const versions = { kubelet: node.record?.kubelet.version, ...facts.versions };
  for (const program of ["kubeadm", "kubelet"] as const) {
    const found = versions[program];
    if (found !== undefined && found !== version && !canProvide(facts, version))
      yield `its ${program} is ${found}, and the file asks for ${version}`;
  }
  if (Number.parseInt(facts.versions.node ?? "") < oldestNode)
    yield `its Node.js is ${facts.versions.node}, and the agent needs ${oldestNode} or later`;
  if (Number.parseFloat(facts.versions.haproxy ?? "") < oldestHaproxy)
    yield `its HAProxy is ${facts.versions.haproxy}, and the balancer needs ${oldestHaproxy} or later`;
  const toleratesSwap = facts.localHost || node.pool.kubelet.configuration.failSwapOn === false;
  if (facts.swap && !toleratesSwap)
    yield "swap is on; turn it off, or set failSwapOn: false under the pool's kubelet.configuration";
  if (isControlPlane(node) && !facts.localHost) {
    if (facts.cpus < controlPlaneNeeds.cpus)
      yield `it has ${facts.cpus} CPU, and a control plane needs ${controlPlaneNeeds.cpus}`;
    if (facts.memoryMiB < controlPlaneNeeds.memoryMiB)
      yield `it has ${facts.memoryMiB} MiB of memory, and a control plane needs ${controlPlaneNeeds.memoryMiB}`;
  }
  if (node.state !== "empty") return;
  const needed = [
    ports.kubelet,
    ...(isControlPlane(node) ? controlPlanePorts : []),
    ...(facts.activeUnits.includes(units.balancer) ? [] : [ports.balancer]),
  ];
  const taken = needed.filter((port) => facts.listeningPorts.includes(port));
  if (taken.length > 0) yield `another program listens on port ${taken.join(", ")}`;
}

/** Whether a version's programs are on the host, or can be built from packages and sent to it. */
export function canProvide(facts: Facts, version: string): boolean {
  return facts.images !== undefined || facts.stagedVersions.includes(version);
}

export const stagingHint = (version: string): string =>
  `Put that version's kubeadm, kubelet and kubectl in ${nodePaths.versions}/${version}/ on each host.`;
