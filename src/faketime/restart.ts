import type { KubeClient } from "../clients/kube/client.ts";
import { rollOut } from "../clients/kube/roll-out.ts";
import type { Owner, PodClock } from "./pods.ts";

export interface Restart {
  /** As `deployment/web`. */
  readonly restarted: string[];
  /** The pods that no such workload will replace. */
  readonly left: PodClock[];
}

interface Workload {
  readonly metadata: { readonly ownerReferences?: readonly Owner[] };
  readonly spec: {
    readonly paused?: boolean;
    readonly updateStrategy?: { readonly type?: string };
  };
}

/** Rolls the workloads that own these pods. */
export async function restartOwners(client: KubeClient, namespace: string, pods: PodClock[]): Promise<Restart> {
  const pathOf = ({ kind, name }: Owner): string =>
    `/apis/apps/v1/namespaces/${namespace}/${kind.toLowerCase()}s/${name}`;
  const rollingOwner = async (owner: Owner | undefined): Promise<Owner | undefined> => {
    if (!owner || !["ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"].includes(owner.kind)) return undefined;
    const workload = await client.get<Workload>(pathOf(owner));
    if (owner.kind === "ReplicaSet")
      return rollingOwner(workload?.metadata.ownerReferences?.find(({ controller }) => controller));
    return workload && !workload.spec.paused && workload.spec.updateStrategy?.type !== "OnDelete" ? owner : undefined;
  };

  const rolledFor = new Map<string, Owner | undefined>();
  const result: Restart = { restarted: [], left: [] };
  for (const pod of pods) {
    const key = pod.owner ? pathOf(pod.owner) : "";
    if (!rolledFor.has(key)) rolledFor.set(key, await rollingOwner(pod.owner));
    const owner = rolledFor.get(key);
    if (!owner) {
      result.left.push(pod);
      continue;
    }
    const name = `${owner.kind.toLowerCase()}/${owner.name}`;
    if (result.restarted.includes(name)) continue;
    await rollOut(client, pathOf(owner));
    result.restarted.push(name);
  }
  return result;
}
