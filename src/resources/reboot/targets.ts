import type { NodeSummary } from "../../clients/kube/objects.ts";
import type { Disruption } from "../../engine/change.ts";
import { isCordoned } from "../../engine/drains.ts";
import type { Diff } from "../../engine/resource.ts";
import { UsageError } from "../../errors.ts";
import { reportIn } from "../../node/agent-report.ts";
import type { Machine } from "../../providers/machine.ts";
import { hasJoined, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { nodeNamed } from "../../state/named-node.ts";
import { isControlPlane, isReady, memberOf, silence } from "../../state/observed.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { taskProblems } from "../self-join/ask-agent.ts";

/** With neither, every node is meant. */
export interface Selection {
  readonly pools: readonly string[];
  /** By name, or by the address in the file. */
  readonly nodes: readonly string[];
}

/** A node as `reboot` and `patch` see it, whether SSH reaches it or it has joined by itself. */
export interface Target {
  readonly name: string;
  readonly pool: string;
  /** `undefined` if it has joined by itself. */
  readonly listed: ListedNode | undefined;
  readonly machine?: Machine;
  readonly kube: NodeSummary | undefined;
  /** It can be asked for work. */
  readonly answers: boolean;
  readonly bootId: string | undefined;
  /** Why its packages ask for a reboot, if they do. */
  readonly staleness: string | undefined;
  /** It is Ready in this very boot, and so is its etcd member. */
  readonly isBack: boolean;
  readonly disrupts: readonly Disruption[];
}

function listedTarget(node: ListedNode, { etcd }: ClusterState): Target {
  const { name, pool, machine, kube, facts } = node;
  const [newer] = facts?.newerThanBoot ?? [];
  const serves = !isControlPlane(node) || memberOf(node, etcd)?.healthy === true;
  return {
    name,
    pool: pool.name,
    listed: node,
    machine,
    kube,
    answers: facts !== undefined,
    bootId: facts?.bootId ?? kube?.bootId,
    staleness: newer && `${newer} is newer than its boot`,
    isBack: facts !== undefined && isReady(kube) && kube?.bootId === facts.bootId && serves,
    disrupts: isControlPlane(node) ? ["etcd", "api", "workloads"] : ["workloads"],
  };
}

function allTargets(state: ClusterState): Target[] {
  const joined = state.listed.filter((node) => hasJoined(node) || node.membership === "unknown");
  return [
    ...joined.map((node) => listedTarget(node, state)),
    ...selfJoinedNodes(state).map(({ kube, pool }): Target => {
      const isStale = kube.bootId !== undefined && reportIn(kube.annotations)?.staleBoot === kube.bootId;
      return {
        name: kube.name,
        pool: pool.name,
        listed: undefined,
        kube,
        answers: isReady(kube),
        bootId: kube.bootId,
        staleness: isStale ? "its packages ask for it" : undefined,
        isBack: isReady(kube),
        disrupts: ["workloads"],
      };
    }),
  ];
}

export function chosenTargets(state: ClusterState, { pools, nodes }: Selection): Target[] {
  const all = allTargets(state);
  if (pools.length + nodes.length === 0) return all;
  const named = nodes.map((name) => nodeNamed(all, name));
  return all.filter((target) => pools.includes(target.pool) || named.includes(target));
}

/** A node that an earlier run has drained, and that is not back, is waited for. Any other must answer from the start. */
export function selectionDiff(state: ClusterState, selection: Selection): Diff {
  if (!state.api) return {};
  const chosen = chosenTargets(state, selection);
  const unknown = selection.nodes.find((name) => !nodeNamed(chosen, name));
  if (unknown !== undefined)
    throw new UsageError(`${state.cluster.name} has no node ${JSON.stringify(unknown)} that keeladm looks after`, {
      hint: "`keeladm status` shows its nodes.",
    });
  const silent = chosen.filter(({ answers, kube }) => !answers && !isCordoned(kube));
  return {
    problems: chosen.flatMap(({ listed, kube, answers }) => (!listed && kube && answers ? taskProblems(kube) : [])),
    unreachable: silent.map(({ name, listed }) =>
      listed ? silence(listed) : { host: name, message: "it is not Ready" },
    ),
  };
}
