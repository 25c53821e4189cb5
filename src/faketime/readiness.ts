import { asObstacle } from "../clients/http.ts";
import type { KubeClient } from "../clients/kube/client.ts";
import type { KubeObject } from "../clients/kube/objects.ts";
import { restrictedContext } from "./added-containers.ts";
import { annotations, appName, deploymentPath, namespacesPath } from "./names.ts";

export interface Deployment {
  readonly metadata: { readonly generation: number };
  readonly spec: { readonly replicas: number };
  readonly status: {
    readonly observedGeneration?: number;
    readonly replicas?: number;
    readonly updatedReplicas?: number;
    readonly readyReplicas?: number;
  };
}

interface PodState {
  readonly status: {
    readonly conditions?: readonly { readonly message?: string }[];
    readonly containerStatuses?: readonly { readonly state: { readonly waiting?: Record<string, string> } }[];
  };
}

const podsPath = `${namespacesPath}/${appName}/pods`;

function troubleOf({ status }: PodState): string | undefined {
  const waiting = status.containerStatuses?.[0]?.state.waiting;
  return waiting?.message ?? waiting?.reason ?? status.conditions?.find(({ message }) => message)?.message;
}

export async function notRolledOut(client: KubeClient): Promise<string | undefined> {
  const { metadata, spec, status } = await client.send<Deployment>({ path: deploymentPath });
  const counts = [status.replicas, status.updatedReplicas, status.readyReplicas];
  if (status.observedGeneration === metadata.generation && counts.every((count) => count === spec.replicas))
    return undefined;
  const trouble = (await client.list(podsPath, troubleOf)).items.find(Boolean);
  return `${status.readyReplicas ?? 0} of ${spec.replicas} replicas are ready${trouble ? `: ${trouble}` : ""}`;
}

/** Ready pods do not yet mean that the API server can reach them, so this sends a pod through as a dry run. */
export async function notAdmitting(client: KubeClient): Promise<string | undefined> {
  const body = {
    metadata: { name: "probe", annotations: { [annotations.time]: "+1d" } },
    spec: {
      serviceAccountName: appName,
      containers: [{ name: "probe", image: "probe", securityContext: restrictedContext() }],
    },
  };
  return client
    .send<KubeObject>({ method: "POST", path: `${podsPath}?dryRun=All`, body })
    .then(
      ({ metadata }) => (metadata.annotations?.[annotations.clock] ? undefined : "the API server does not call it yet"),
      asObstacle,
    );
}
