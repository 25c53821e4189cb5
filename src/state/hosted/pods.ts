import type { KubeClient } from "../../clients/kube/client.ts";
import { isBeingDeleted, type KubeObject } from "../../clients/kube/objects.ts";
import { hostedLabel, partLabel, pathIn, type Part, type Place } from "./place.ts";

/** On a pod's template: a digest of all that it is made from. */
export const revisionAnnotation = "keeladm/revision";

interface ContainerState {
  readonly waiting?: { readonly reason?: string; readonly message?: string };
  readonly running?: object;
  readonly terminated?: { readonly exitCode: number };
}

interface ContainerStatus {
  readonly name: string;
  readonly restartCount: number;
  readonly state: ContainerState;
}

type Containers = readonly { readonly name: string; readonly image: string }[];

interface ApiPod extends KubeObject {
  readonly spec: { readonly nodeName?: string; readonly containers: Containers; readonly initContainers?: Containers };
  readonly status: {
    readonly phase?: string;
    readonly conditions?: readonly { readonly type: string; readonly status: string; readonly message?: string }[];
    readonly containerStatuses?: readonly ContainerStatus[];
    readonly initContainerStatuses?: readonly ContainerStatus[];
  };
}

export interface HostedPod {
  readonly name: string;
  readonly uid: string;
  readonly part: Part;
  readonly node: string | undefined;
  readonly revision: string | undefined;
  /** Of its first container. */
  readonly image: string;
  readonly containers: readonly string[];
  readonly phase: string | undefined;
  /** Its first container runs, whether or not that is ready. */
  readonly runs: boolean;
  readonly isLeaving: boolean;
  /** `undefined` when it is Ready. */
  readonly notReady: string | undefined;
  /** A container has ended, and the pod is not Ready. One that keeps failing runs for a moment now and then. */
  readonly hasFailed: boolean;
  /** A container that has ended more than once, and waits to start again. */
  readonly crashing: string | undefined;
}

function summariseHostedPod(pod: ApiPod): HostedPod {
  const { metadata, spec, status } = pod;
  const { conditions = [] } = status;
  const containerStatuses = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const unmet = (type: string): string | undefined => {
    const condition = conditions.find((each) => each.type === type);
    return condition?.status === "True" ? undefined : (condition?.message ?? "it has not started yet");
  };
  const waiting = containerStatuses.flatMap(({ name, state: { waiting: cause } }) =>
    cause ? [[name, cause.reason, cause.message].filter(Boolean).join(": ")] : [],
  );
  const unready = unmet("Ready");
  return {
    name: metadata.name,
    uid: metadata.uid ?? "",
    part: metadata.labels?.[partLabel] as Part,
    node: spec.nodeName,
    revision: metadata.annotations?.[revisionAnnotation],
    image: spec.containers[0]?.image ?? "",
    containers: [...spec.containers, ...(spec.initContainers ?? [])].map(({ name }) => name),
    phase: status.phase,
    runs: containerStatuses.some(({ name, state }) => name === spec.containers[0]?.name && state.running),
    isLeaving: isBeingDeleted(pod),
    notReady: isBeingDeleted(pod) ? "it is stopping" : unready && (unmet("PodScheduled") ?? waiting[0] ?? unready),
    hasFailed:
      unready !== undefined &&
      containerStatuses.some(({ restartCount, state }) => restartCount > 0 || state.terminated),
    crashing: containerStatuses.find(({ restartCount, state }) => restartCount >= 2 && !state.running)?.name,
  };
}

export async function listHostedPods(hosting: KubeClient, place: Place, part?: Part): Promise<HostedPod[]> {
  const labelSelector = `${hostedLabel}=${place.cluster}${part ? `,${partLabel}=${part}` : ""}`;
  return (await hosting.list(pathIn(place, "Pod"), summariseHostedPod, { labelSelector })).items;
}
