import { labelOf } from "../../clients/ssh/connections.ts";
import { groupBy } from "../../group-by.ts";
import { ports } from "../../kubeadm/paths.ts";
import { healthChecks } from "../../node/components.ts";
import { units } from "../../node/paths.ts";
import { isNodeName } from "../../spec/values.ts";
import { hasJoined, mustJoin, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane, memberOf, whereIs } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { runsCilium } from "../addons/cni.ts";
import { selinuxProblems } from "../os/selinux.ts";
import { runtimeProblems } from "../software/runtime-problems.ts";
import { supplyProblems } from "../software/supply.ts";
import { addressProblems } from "./address-problems.ts";

const oldestHaproxy = 2.4;
const allowedSkewSeconds = 30;
// kubeadm's own minimums.
const controlPlaneNeeds = { cpus: 2, memoryMiB: 1700 };
const controlPlanePorts = [ports.etcdClient, ports.etcdPeer, ...Object.values(healthChecks).map(({ port }) => port)];

/** All that is wrong with the hosts, so that one round of fixes is enough. */
export function preflight(state: ClusterState): Problem[] {
  const reached = reachedNodes(state);
  return [
    ...runtimeProblems(state),
    ...supplyProblems(state),
    ...clashes(reached),
    ...(state.listed.some(mustJoin) ? clockProblems(state) : []),
    ...reached.flatMap((node) => [...hostProblems(node, state)].map((message) => ({ ...whereIs(node), message }))),
  ];
}

function* clashes(nodes: readonly ReachedNode[]): Generator<Problem> {
  const shared = (valueOf: (node: ReachedNode) => string | undefined): [string, string][] =>
    [...groupBy(nodes, valueOf)].flatMap(([value, group]): [string, string][] =>
      value && group.length > 1 ? [[value, group.map(({ machine }) => labelOf(machine)).join(", ")]] : [],
    );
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
export function clockProblems({ listed }: ClusterState): Problem[] {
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

function* hostProblems(node: ReachedNode, state: ClusterState): Generator<string> {
  const { facts, machine, role } = node;
  if (!facts.systemd) yield "it does not run systemd";
  const lost = facts.missingPrograms.filter((name) => (hasJoined(node) ? /^(kube|containerd|ctr)/ : /^ctr/).test(name));
  // ctr comes with containerd, unless the host has a containerd without it.
  if (lost.length > 0 && (hasJoined(node) || !facts.missingPrograms.includes("containerd")))
    yield `these programs are not installed: ${lost.join(", ")}`;
  if (!isNodeName(node.name))
    yield `its host name ${JSON.stringify(facts.hostName)} cannot name a node; give it a name in the file`;
  if (machine.name !== undefined && machine.name !== node.name)
    yield `it cannot be renamed to ${machine.name}; prune it and add it again`;
  if (facts.identity && facts.identity.role !== role)
    yield `it cannot change from ${facts.identity.role} to ${role}; prune it and add it again`;
  if (node.membership === "adoptable" && !node.record)
    yield `the cluster shows no node of this name${state.apiFailure ? `: ${state.apiFailure}` : ""}`;
  if (node.membership === "adoptable" && node.record && isControlPlane(node) && !memberOf(node, state.etcd))
    yield `no etcd member answers to its address ${node.address}; a control plane's node and member must share one`;
  // A bare host cannot tell its addresses until it has its packages, and is checked again then.
  if (!facts.missingPrograms.includes("ip")) yield* addressProblems(node, state);
  if (!hasJoined(node) && state.cluster.network.cni.name === "cilium" && !runsCilium(facts.kernel))
    yield `its kernel is ${facts.kernel}, and Cilium needs 5.10 or later`;
  if (!hasJoined(node)) yield* selinuxProblems(facts.selinuxEnforcing, state.cluster.os);
  if (!hasJoined(node)) yield* newNodeProblems(node);
}

function* newNodeProblems(node: ReachedNode): Generator<string> {
  const { facts } = node;
  if (Number.parseFloat(facts.versions.haproxy ?? "") < oldestHaproxy)
    yield `its HAProxy is ${facts.versions.haproxy}, and the balancer needs ${oldestHaproxy} or later`;
  if (isControlPlane(node) && !facts.localHost) {
    if (facts.cpus < controlPlaneNeeds.cpus)
      yield `it has ${facts.cpus} CPU, and a control plane needs ${controlPlaneNeeds.cpus}`;
    if (facts.memoryMiB < controlPlaneNeeds.memoryMiB)
      yield `it has ${facts.memoryMiB} MiB of memory, and a control plane needs ${controlPlaneNeeds.memoryMiB}`;
  }
  if (node.membership !== "empty") return;
  const needed = [
    ports.kubelet,
    ...(isControlPlane(node) ? controlPlanePorts : []),
    ...(facts.activeUnits.includes(units.balancer) ? [] : [ports.balancer]),
  ];
  // A kubelet that the host came with is stopped when the software is installed.
  const freed: number[] = facts.activeUnits.includes("kubelet.service")
    ? [ports.kubelet, healthChecks.kubelet.port]
    : [];
  const taken = needed.filter((port) => facts.listeningPorts.includes(port) && !freed.includes(port));
  if (taken.length > 0) yield `another program listens on port ${taken.join(", ")}`;
}
