// The steps of an upgrade that follow the present one. Each is planned only when its turn comes, and is checked and shown now.
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { ScheduledChange } from "../../engine/stage.ts";
import { checkForKeeladm } from "../../kubeadm/checks/settings.ts";
import { differences } from "../../kubeadm/differences.ts";
import { components } from "../../kubeadm/paths.ts";
import { kubeletSkew, minorOf, untestedVersionWarnings } from "../../kubeadm/versions.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { isReady } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { runtimeProblems, runtimeWarnings } from "../software/runtime-problems.ts";
import { bundlesInUse, supplyProblems } from "../software/supply.ts";
import { clusterAt, stateAt } from "./route.ts";

/** The file was checked for its own version. It must suit those on the way too. */
const fileProblems = ({ cluster }: ClusterState, version: string): Problem[] =>
  checkForKeeladm(clusterAt(cluster, version))
    .filter(({ warns }) => !warns)
    .map(({ message }) => ({
      message: `on the way, for Kubernetes ${version}: ${message}`,
      hint: "Upgrade without that setting, and add it afterwards.",
    }));

/** Kubelets that the run will not upgrade. One that has left the file may yet be pruned, and is judged at each step. */
function skewProblems(state: ClusterState, version: string): Problem[] {
  const followers = [
    ...state.listed.filter(({ facts }) => facts),
    ...state.departed,
    ...selfJoinedNodes(state).flatMap(({ kube }) => (isReady(kube) ? kube : [])),
  ];
  const names = new Set(followers.map(({ name }) => name));
  return (state.api?.nodes ?? [])
    .filter((kube) => !names.has(kube.name) && minorOf(version) - minorOf(kube.version ?? version) > kubeletSkew)
    .map(({ name, version: kubelet }) => ({
      host: name,
      message: `its kubelet ${kubelet} would stay, and is too old for a control plane of ${version}`,
      unsafe: true,
    }));
}

/** Refuses the first step if a later one could not be taken. */
export const laterStepChecks = (later: readonly string[]): Resource => ({
  name: "upgrade",
  async observe(state, { supply }) {
    for (const version of later)
      for (const bundle of bundlesInUse(stateAt(state, version))) await supply.verified(bundle);
    return {};
  },
  diff(state) {
    const states = later.map((version) => stateAt(state, version));
    const last = states.at(-1) ?? state;
    const { version } = last.cluster.kubernetes;
    return {
      problems: [
        ...[state.cluster.kubernetes.version, ...later.slice(0, -1)].flatMap((each) => fileProblems(state, each)),
        ...states.flatMap((each) => [...runtimeProblems(each), ...supplyProblems(each)]),
        ...skewProblems(state, version),
      ],
      warnings: [...untestedVersionWarnings(version), ...runtimeWarnings(last)],
    };
  },
});

const upgradeKubernetes = inCluster("upgrade-kubernetes", () => Promise.resolve());

/** What a plan shows of a later step, and what a user agrees to. It never runs: the step's own changes do. */
export function summaryOf(state: ClusterState, from: string, to: string): ScheduledChange {
  const summary = upgradeKubernetes.expected(undefined, {
    subject: to,
    reason: `the whole cluster then goes on to ${to}, in the same way`,
    values: differences(stateAt(state, from).configuration, stateAt(state, to).configuration),
    restarts: [...components, "kube-proxy", "CoreDNS", "every kubelet", "each node's pods"],
  });
  return { resource: "upgrade", ...summary };
}

const kindsOfAStep: readonly string[] = [
  "load-images",
  "stage-artifacts",
  "take-snapshot",
  "write-objects",
  "update-control-plane",
  "configure-cluster",
  "drain-node",
  "update-kubelet",
  "uncordon-node",
  "publish-pool",
  "update-self-joined",
];

/** Whether it does only what the summary says. Anything more, such as undoing an edit that was made meanwhile, needs its own consent. */
export function isSummarisedBy(summary: ScheduledChange, change: ScheduledChange): boolean {
  const { kind, removes, large, destroys = [], overwrites = [], values = [] } = change;
  const isForeseen = values.every(
    ({ path, to }) => to === summary.subject || summary.values?.some((each) => each.path === path && each.to === to),
  );
  return kindsOfAStep.includes(kind) && !removes && !large && destroys.length + overwrites.length === 0 && isForeseen;
}
