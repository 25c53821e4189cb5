import { onHost, type Change } from "../../../engine/change.ts";
import type { SourceRequest } from "../../../engine/context.ts";
import { silentControlPlaneProblems } from "../../../engine/quorum.ts";
import type { Resource } from "../../../engine/resource.ts";
import { components } from "../../../kubeadm/paths.ts";
import { lineOf } from "../../../kubeadm/versions.ts";
import {
  hasJoined,
  isReached,
  isUnseen,
  reachedNodes,
  type ClusterState,
  type ListedNode,
  type ReachedNode,
} from "../../../state/cluster-state.ts";
import { isControlPlane, isReady } from "../../../state/observed.ts";
import { settingsAfterUpgradeOf } from "../runtime-settings.ts";
import { exchangeParts, type Exchange } from "./exchange.ts";
import type { PartUpgrade } from "./facts.ts";
import { stagedNameOf } from "./places.ts";
import { stagePart } from "./stage.ts";
import type { TrialNetwork } from "./trial-pod.ts";
import {
  changesLine,
  containerdAmong,
  goesDownALine,
  isTestedByContainerd,
  ownPartsOf,
  runtimeSupplyOf,
  upgradesOf,
} from "./wanted.ts";

const stageRuntime = onHost<{ parts: readonly PartUpgrade[]; source: SourceRequest }>(
  "stage-runtime",
  async (host, { parts, source }, { supply }) => {
    for (const part of parts) await stagePart(host, part, source, supply);
  },
);

const upgradeRuntime = onHost<Exchange>("upgrade-runtime", (host, exchange, { timeout }) =>
  exchangeParts(host, exchange, timeout),
);

function stagingOf(node: ReachedNode, state: ClusterState): Change[] {
  const parts = upgradesOf(node, state).filter((part) => !node.facts.stagedVersions.includes(stagedNameOf(part)));
  if (parts.length === 0) return [];
  const reason = `it needs ${parts.map(({ part, to }) => `${part} ${to}`).join(", ")}`;
  return [stageRuntime(node, { parts, source: runtimeSupplyOf(node, state).source }, { reason })];
}

function trialOf(
  node: ReachedNode,
  parts: readonly PartUpgrade[],
  { cluster }: ClusterState,
): TrialNetwork | undefined {
  if (!hasJoined(node) || parts.every(({ part }) => part === "node")) return undefined;
  // The other plugins have programs of their own, and a node that is not Ready may have no network yet.
  const isTried = ["bridge", "flannel"].includes(cluster.network.cni.name) && (!node.kube || isReady(node.kube));
  return isTried ? "pod" : "host";
}

function upgradeOf(node: ReachedNode, parts: readonly PartUpgrade[], state: ClusterState): Change {
  const [containerd, joined, resumes] = [
    containerdAmong(parts),
    hasJoined(node),
    node.facts.interruptedParts.length > 0,
  ];
  const hasComponents = joined && isControlPlane(node);
  const restartsComponents = hasComponents && containerd !== undefined;
  const endsPods = joined && containerd !== undefined && goesDownALine(containerd);
  // Before it joins, only a containerd of the host's own can be serving something.
  const isServing = joined || (containerd?.takesOver === true && node.facts.activeUnits.includes("containerd.service"));
  const reasons = [
    resumes ? "an earlier upgrade was cut short" : "its runtime is to be of other releases",
    ...(containerd?.takesOver ? ["keeladm's containerd takes over from the host's own"] : []),
  ];
  return upgradeRuntime(
    node,
    { parts, own: ownPartsOf(node), hasJoined: joined, hasComponents, trial: trialOf(node, parts, state) },
    {
      reason: reasons.join("; "),
      values: parts.map(({ part, from, to }) => ({ path: part, from, to })),
      restarts: [
        ...(containerd && isServing ? ["containerd"] : []),
        ...(endsPods ? ["kubelet", "the pods that a drain leaves", ...(hasComponents ? components : [])] : []),
        ...(joined && parts.some(({ part }) => part === "node") ? ["the agent"] : []),
      ],
      disrupts: joined ? ["workloads", ...(restartsComponents ? (["api", "etcd"] as const) : [])] : undefined,
      // After a kill it is drained already, or has no containerd to end its pods with.
      drains: joined && !resumes && containerd !== undefined && changesLine(containerd),
      urgent: resumes,
      etcd: resumes && restartsComponents ? "revives" : undefined,
      undoes: true,
    },
  );
}

function changesOf(node: ReachedNode, state: ClusterState): Change[] {
  const parts = upgradesOf(node, state);
  if (parts.length === 0) return [];
  return [upgradeOf(node, parts, state), ...(containerdAmong(parts) ? settingsAfterUpgradeOf(node, state) : [])];
}

/** These need no API: a host gets its releases before it joins, and an upgrade that was cut short may be what keeps the API away. */
export const earlyRuntimeUpgrades = (isChosen: (node: ListedNode) => boolean = () => true): Resource => ({
  name: "runtime",
  async observe(state, { supply }) {
    // A damaged bundle is refused before any host changes.
    for (const node of reachedNodes(state)) {
      const bundle = upgradesOf(node, state).length > 0 ? runtimeSupplyOf(node, state).source.bundle : undefined;
      if (bundle) await supply.verified(bundle);
    }
    return {};
  },
  diff: (state) => ({
    changes: state.listed.filter(isChosen).flatMap((node) => {
      if (!isReached(node))
        return isUnseen(node) && node.pool.runtime.version
          ? [stageRuntime.expected(node), upgradeRuntime.expected(node)]
          : [];
      const { interruptedParts } = node.facts;
      if (interruptedParts.length > 0) return upgradeOf(node, interruptedParts, state);
      return node.membership === "empty" ? [...stagingOf(node, state), ...changesOf(node, state)] : [];
    }),
  }),
});

const dueNodes = (state: ClusterState): ReachedNode[] =>
  reachedNodes(state).filter(
    (node) => hasJoined(node) && node.facts.interruptedParts.length === 0 && upgradesOf(node, state).length > 0,
  );

/** A new keeladm brings new releases unasked. That they cannot be rolled out must not stop the work on a cluster in trouble. */
const mustWait = (state: ClusterState): boolean => silentControlPlaneProblems(state).length > 0;

function untestedWarning(node: ReachedNode, state: ClusterState): string[] {
  const upgrade = containerdAmong(upgradesOf(node, state));
  if (!upgrade?.from || isTestedByContainerd(upgrade)) return [];
  return [`containerd's maintainers do not test going from ${lineOf(upgrade.from)} straight to ${lineOf(upgrade.to)}`];
}

/** For nodes that have joined. Nothing restarts until every host has its new programs, and has shown that it can run them. */
export const runtimeUpgrades: readonly Resource[] = [
  {
    name: "runtime",
    diff: (state) => ({ changes: mustWait(state) ? [] : dueNodes(state).flatMap((node) => stagingOf(node, state)) }),
  },
  {
    name: "runtime",
    diff(state) {
      const nodes = dueNodes(state);
      if (nodes.length > 0 && mustWait(state))
        return { warnings: ["the runtime is upgraded once every control plane answers"] };
      return {
        changes: nodes.flatMap((node) => changesOf(node, state)),
        warnings: [...new Set(nodes.flatMap((node) => untestedWarning(node, state)))],
      };
    },
  },
];
