import { messageOf } from "../errors.ts";
import { allFinished, waitUntilClear } from "../wait.ts";
import type { KubeClient } from "./client.ts";
import { hasStatus } from "./http.ts";
import { isBeingDeleted, nodePath, readyCondition, type Node, type Pod } from "./objects.ts";

/** Marks a cordon as keeladm's, so that a later run lifts it, and never lifts an administrator's. */
export const cordonAnnotation = "keeladm/cordoned";
/** Set once a node's drain has ended, for as long as it stays cordoned. */
export const drainedAnnotation = "keeladm/drained";

export interface DrainOptions {
  readonly seconds: number;
  readonly signal: AbortSignal;
}

function mustLeave({ metadata, status }: Pod): boolean {
  const staysWithNode = metadata.ownerReferences?.some(({ kind }) => kind === "DaemonSet" || kind === "Node") ?? false;
  return !staysWithNode && status.phase !== "Succeeded" && status.phase !== "Failed";
}

const isSilent = (node: Node): boolean => readyCondition(node)?.status === "Unknown";

/**
 * Evicts a node's pods as their disruption budgets allow, and waits until they have gone. Only a kubelet can report
 * that, so on a node that falls silent it is enough that they are evicted.
 */
export async function drain(client: KubeClient, node: string, { seconds, signal }: DrainOptions): Promise<void> {
  await client.update<Node>(nodePath(node), ({ spec }) =>
    spec.unschedulable
      ? {}
      : { metadata: { annotations: { [cordonAnnotation]: "true" } }, spec: { unschedulable: true } },
  );
  const remaining = async (): Promise<string | undefined> => {
    const { items } = await client.list("/api/v1/pods", (pod: Pod) => pod, { fieldSelector: `spec.nodeName=${node}` });
    const pods = items.filter(mustLeave);
    if (pods.length === 0) return undefined;
    if (pods.every(isBeingDeleted) && isSilent(await client.send<Node>({ path: nodePath(node) }))) return undefined;
    return (await allFinished(pods.map((pod) => evict(client, pod)))).join("; ");
  };
  await waitUntilClear(remaining, { what: `the pods on ${node} to leave`, seconds, signal, intervalMs: 500 });
  await client.patch(nodePath(node), { metadata: { annotations: { [drainedAnnotation]: "true" } } });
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
