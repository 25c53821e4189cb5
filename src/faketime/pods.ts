import type { KubeClient } from "../clients/kube/client.ts";
import type { TextMap } from "../clients/kube/objects.ts";
import { excludedContainers, isExempt } from "./inject.ts";
import { annotations, namespaceSource, namespacesPath } from "./names.ts";

export interface Owner {
  readonly kind: string;
  readonly name: string;
  readonly controller?: boolean;
}

export interface PodClock {
  readonly name: string;
  /** `missing` if it should have a fake clock, and began without one. */
  readonly clock: "namespace" | "own" | "excluded" | "missing";
  readonly record: string | undefined;
  readonly owner: Owner | undefined;
}

interface ListedPod {
  readonly metadata: {
    readonly name: string;
    readonly annotations?: TextMap;
    readonly deletionTimestamp?: string;
    readonly ownerReferences?: readonly Owner[];
  };
  readonly spec: Readonly<Partial<Record<"containers" | "initContainers", readonly { readonly name: string }[]>>>;
}

function kindOfClock({ metadata: { annotations: notes, deletionTimestamp }, spec }: ListedPod): PodClock["clock"] {
  const source = notes?.[annotations.source];
  if (source !== undefined) return source === namespaceSource ? "namespace" : "own";
  const excluded = excludedContainers(notes);
  const containers = [...(spec.initContainers ?? []), ...(spec.containers ?? [])];
  // One that is on its way out needs no restart.
  const isLeftOut = isExempt(notes) || deletionTimestamp || containers.every(({ name }) => excluded.includes(name));
  return isLeftOut ? "excluded" : "missing";
}

/** The pods of a namespace that have not ended. */
export async function podClocks(client: KubeClient, namespace: string): Promise<PodClock[]> {
  const summarise = (pod: ListedPod): PodClock => ({
    name: pod.metadata.name,
    clock: kindOfClock(pod),
    record: pod.metadata.annotations?.[annotations.clock],
    owner: pod.metadata.ownerReferences?.find(({ controller }) => controller),
  });
  const fieldSelector = "status.phase!=Succeeded,status.phase!=Failed";
  return (await client.list(`${namespacesPath}/${namespace}/pods`, summarise, { fieldSelector })).items;
}
