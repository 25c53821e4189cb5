import { describeUnmanaged, listed, unmanagedPodsHint, type PodAtRisk } from "../../clients/kube/drain.ts";
import { describeDifferences, type Difference } from "../../kubeadm/differences.ts";
import { encryptionFlag } from "../../kubeadm/encryption.ts";
import type { ComponentName } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Problem } from "../../state/problem.ts";
import type { PlannedAction } from "../action.ts";
import type { Intent } from "./intent.ts";
import type { ClusterPlan } from "./plan-cluster.ts";

export type HandEdits = Partial<Record<ComponentName, readonly Difference[]>>;

/** What a plan's drains and new manifests would take away, by the node's name. */
export interface AtStake {
  readonly pods: ReadonlyMap<string, readonly PodAtRisk[]>;
  readonly edits: ReadonlyMap<string, HandEdits>;
}

interface Loss {
  readonly said: string;
  readonly problem?: Problem | undefined;
}

function* podLosses(pods: readonly PodAtRisk[], { deleteUnmanagedPods }: Intent): Generator<Loss> {
  const unmanaged = pods.flatMap((pod) => (pod.unmanaged ? pod.name : []));
  const withData = pods.flatMap((pod) => (pod.hasEmptyDir ? pod.name : []));
  const problem = deleteUnmanagedPods ? undefined : { message: describeUnmanaged(unmanaged), hint: unmanagedPodsHint };
  if (unmanaged.length > 0) yield { said: `deletes ${listed(unmanaged)} for good`, problem };
  if (withData.length > 0) yield { said: `loses the emptyDir data of ${listed(withData)}` };
}

function* editLosses(edits: HandEdits, rewritten: readonly ComponentName[]): Generator<Loss> {
  for (const name of rewritten) {
    const dropped = edits[name] ?? [];
    if (dropped.length === 0) continue;
    const problem = dropped.some(({ path, from }) => path === `--${encryptionFlag}` && from !== undefined)
      ? {
          message: `--${encryptionFlag} was set by hand in ${name}.yaml, and without it no Secret could be read`,
          hint: "Add the flag and its volume to kubernetes.apiServer in the file.",
        }
      : undefined;
    const said = `drops the edits made by hand to ${name}.yaml (${describeDifferences(dropped)}), and keeps the old manifest in ${nodePaths.replaced}`;
    yield { said, problem };
  }
}

/** Has each action say what it takes away, and refuses the plan where that is more than the user has allowed. */
export function accountForLosses(plan: ClusterPlan, { pods, edits }: AtStake, intent: Intent): ClusterPlan {
  const problems: Problem[] = [];
  const account = (step: PlannedAction): PlannedAction => {
    const { node = "", evicts, rewrites = [] } = step;
    const losses = [
      ...podLosses((evicts && pods.get(node)) || [], intent),
      ...editLosses(edits.get(node) ?? {}, rewrites),
    ];
    problems.push(...losses.flatMap(({ problem }) => (problem ? [{ host: node, ...problem, unsafe: true }] : [])));
    return { ...step, reason: [step.reason, ...losses.map(({ said }) => said)].join("; ") };
  };
  const stages = plan.stages.map((stage) => stage.map(account));
  return problems.length > 0 ? { ...plan, stages: [], problems } : { ...plan, stages };
}
