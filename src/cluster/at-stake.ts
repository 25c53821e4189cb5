import { riskTo, type PodAtRisk } from "../clients/kube/drain.ts";
import type { Session } from "../engine/session.ts";
import { versionOf } from "../kubeadm/cluster-configuration.ts";
import { initConfiguration } from "../kubeadm/node-configuration.ts";
import { components } from "../kubeadm/paths.ts";
import { handEdits } from "../kubeadm/static-pod.ts";
import { previewManifests, readManifests } from "../node/static-pods.ts";
import type { ListedNode, Situation } from "../state/cluster-state.ts";
import { allFinished } from "../wait.ts";
import { apiOf } from "./actions/context.ts";
import { registrationOf } from "./actions/kubeadm-files.ts";
import type { Intent } from "./planner/intent.ts";
import { accountForLosses, type HandEdits } from "./planner/losses.ts";
import { planCluster, type ClusterPlan } from "./planner/plan-cluster.ts";

/**
 * Returns a planner for one run. Listing every pod and running kubeadm cost too much for each observation, so they are
 * done only for a plan that drains a node or rewrites a manifest.
 */
export function plannerWithLosses(session: Session, intent: Intent): (situation: Situation) => Promise<ClusterPlan> {
  const edits = new Map<string, HandEdits>();
  return async (situation) => {
    const plan = planCluster(situation, intent);
    const actions = plan.stages.flat();
    const unread = situation.controlPlanes.filter(
      ({ name }) => !edits.has(name) && actions.some(({ node, rewrites }) => node === name && rewrites?.length),
    );
    await allFinished(unread.map(async (node) => edits.set(node.name, await readHandEdits(session, situation, node))));
    const evicts = situation.api && actions.some((step) => step.evicts);
    return accountForLosses(plan, { pods: evicts ? await readPods(session, situation) : new Map(), edits }, intent);
  };
}

async function readPods(session: Session, situation: Situation): Promise<Map<string, PodAtRisk[]>> {
  const { items } = await (await apiOf({ session, situation })).list("/api/v1/pods", riskTo);
  const byNode = new Map<string, PodAtRisk[]>();
  for (const pod of items.flat()) byNode.set(pod.node, [...(byNode.get(pod.node) ?? []), pod]);
  return byNode;
}

async function readHandEdits(session: Session, situation: Situation, node: ListedNode): Promise<HandEdits> {
  const { record, facts, state } = node;
  if (!record?.controlPlane || !facts?.manifests.length) return {};
  // Half way through a change, the manifests are of two configurations. The run that began it has shown their edits.
  if (facts.interrupted || record.kubelet.version !== versionOf(record.controlPlane)) return {};
  const registration = {
    ...registrationOf(situation, node),
    ...(state === "adoptable" && { patchesFolder: undefined }),
  };
  const host = await session.host(node);
  const [inUse, generated] = await Promise.all([
    readManifests(host),
    previewManifests(host, initConfiguration(situation.cluster, record.controlPlane, registration, "1s")),
  ]);
  return Object.fromEntries(components.map((name) => [name, handEdits(inUse[name], generated[name])]));
}
