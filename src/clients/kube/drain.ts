import { messageOf, RefusedError } from "../../errors.ts";
import { shortList } from "../../short-list.ts";
import { allFinished, waitUntilClear, type Timeout } from "../../wait.ts";
import { hasStatus } from "../http.ts";
import type { KubeClient } from "./client.ts";
import { isBeingDeleted, nodePath, readyCondition, type Node, type Pod } from "./objects.ts";

/** Marks a cordon as keeladm's, so that a later run lifts it, and never lifts an administrator's. */
export const cordonAnnotation = "keeladm/cordoned";
/** Set once a node's drain has ended, for as long as it stays cordoned. */
export const drainedAnnotation = "keeladm/drained";

export interface DrainOptions extends Timeout {
  readonly deleteUnmanagedPods: boolean;
}

/** What a pod would lose by leaving its node. */
export interface PodAtRisk {
  /** With its namespace. */
  readonly name: string;
  readonly node: string;
  /** No controller would make it again. */
  readonly unmanaged: boolean;
  readonly hasEmptyDir: boolean;
}

export const unmanagedPodsHint = "Move them, or add --delete-unmanaged-pods.";
export const describeUnmanaged = (names: readonly string[]): string =>
  `no controller would bring back its pods ${shortList(names)}`;

function mustLeave({ metadata, status }: Pod): boolean {
  const staysWithNode = metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet" || kind === "Node") ?? false;
  const hasEnded = status.phase === "Succeeded" || status.phase === "Failed";
  // A StatefulSet makes no new pod until the kubelet has deleted the old, which is a moment after that has ended.
  return !staysWithNode && (!hasEnded || Boolean(metadata.deletionGracePeriodSeconds));
}

export function riskTo(pod: Pod): PodAtRisk[] {
  const { metadata, spec } = pod;
  const unmanaged = !metadata.ownerReferences?.some(({ controller }) => controller);
  const hasEmptyDir = spec.volumes?.some(({ emptyDir }) => emptyDir) ?? false;
  if (!spec.nodeName || !mustLeave(pod) || isBeingDeleted(pod) || !(unmanaged || hasEmptyDir)) return [];
  return [{ name: `${metadata.namespace}/${metadata.name}`, node: spec.nodeName, unmanaged, hasEmptyDir }];
}

const isSilent = (node: Node): boolean => readyCondition(node)?.status === "Unknown";

export async function drain(client: KubeClient, node: string, options: DrainOptions): Promise<void> {
  await client.update<Node>(nodePath(node), ({ spec }) =>
    spec.unschedulable
      ? {}
      : { metadata: { annotations: { [cordonAnnotation]: "true" } }, spec: { unschedulable: true } },
  );
  await evictPods(client, node, options);
  await client.patch(nodePath(node), { metadata: { annotations: { [drainedAnnotation]: "true" } } });
}

/** As `kubectl cordon` and `uncordon` do. A cordon of keeladm's becomes the administrator's. */
export async function setCordon(client: KubeClient, node: string, isOn: boolean): Promise<void> {
  const annotations = { [cordonAnnotation]: null, [drainedAnnotation]: null };
  await client.patch(nodePath(node), { metadata: { annotations }, spec: { unschedulable: isOn || null } });
}

/**
 * Evicts a node's pods as their disruption budgets allow, and waits until they have gone. Only a kubelet can report
 * that, so on a node that falls silent it is enough that they are evicted.
 */
export async function evictPods(client: KubeClient, node: string, options: DrainOptions): Promise<void> {
  const { deleteUnmanagedPods, ...timeout } = options;
  const remaining = async (): Promise<string | undefined> => {
    const { items } = await client.list("/api/v1/pods", (pod: Pod) => pod, { fieldSelector: `spec.nodeName=${node}` });
    const pods = items.filter(mustLeave);
    if (pods.length === 0) return undefined;
    // One may have come since the plan was made.
    const unmanaged = pods.flatMap(riskTo).flatMap((pod) => (pod.unmanaged ? pod.name : []));
    if (unmanaged.length > 0 && !deleteUnmanagedPods)
      throw new RefusedError(describeUnmanaged(unmanaged), { hint: unmanagedPodsHint });
    if (pods.every(isBeingDeleted) && isSilent(await client.send<Node>({ path: nodePath(node) }))) return undefined;
    return (await allFinished(pods.map((pod) => evict(client, pod)))).join("; ");
  };
  await waitUntilClear(remaining, { ...timeout, what: `the pods on ${node} to leave`, intervalMs: 500 });
}

/** Returns why the pod is still there. */
async function evict(client: KubeClient, pod: Pod): Promise<string> {
  const { name, namespace } = pod.metadata;
  try {
    if (!isBeingDeleted(pod)) {
      const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
      await client.send({ method: "POST", path: `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, body });
    }
  } catch (error) {
    if (hasStatus(error, 429)) return `${namespace}/${name} is held: ${messageOf(error).replace(/.*eviction: /, "")}`;
    if (!hasStatus(error, 404)) throw error;
  }
  return `${namespace}/${name} is still stopping`;
}

export async function uncordon(client: KubeClient, node: string): Promise<void> {
  await client.update<Node>(nodePath(node), ({ metadata }) => ({
    metadata: { annotations: { [cordonAnnotation]: null, [drainedAnnotation]: null } },
    spec: metadata.annotations?.[cordonAnnotation] ? { unschedulable: null } : {},
  }));
}
