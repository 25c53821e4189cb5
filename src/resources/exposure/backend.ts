import { dirname } from "node:path/posix";
import { hasStatus } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { holds, pathOf, type Manifest } from "../../clients/kube/objects.ts";
import { rbac } from "../../clients/kube/rbac.ts";
import { RefusedError } from "../../errors.ts";
import { ports } from "../../kubeadm/paths.ts";
import { allFinished } from "../../wait.ts";
import { accountName, endpointsOf } from "./edge-token.ts";
import { servicePort, type ExposedService } from "./routes/exposure.ts";

/** What a route leads to, where the API servers are outside the gateway's cluster. */
export interface Backend extends ExposedService {
  /** Of the cluster that they serve. One that does not exist yet owns nothing. */
  readonly clusterUid: string | undefined;
  readonly family: 4 | 6;
  readonly addresses: readonly string[];
  /** Whether the control planes keep the addresses true, so that `addresses` is only a start. */
  readonly keptByAgents: boolean;
}

export interface BackendChanges {
  readonly written: readonly Manifest[];
  readonly removed: readonly Manifest[];
}

const clusterAnnotation = "keeladm/cluster-uid";

/** The Service comes first and goes last, since it is what says whose the route is. */
export function backendObjects(backend: Backend): Manifest[] {
  const { namespace, service, clusterUid = "", family, addresses } = backend;
  const annotations = { [clusterAnnotation]: clusterUid };
  const named = { name: service, namespace, annotations };
  const account = { ...named, name: accountName(backend) };
  const labels = { "kubernetes.io/service-name": service, "endpointslice.kubernetes.io/managed-by": "keeladm" };
  const rules = [
    {
      apiGroups: ["discovery.k8s.io"],
      resources: ["endpointslices"],
      resourceNames: [service],
      verbs: ["get", "patch"],
    },
    { apiGroups: [""], resources: ["serviceaccounts/token"], resourceNames: [account.name], verbs: ["create"] },
  ];
  const forAgents = [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: account },
    ...rbac(account, rules, [{ kind: "ServiceAccount", name: account.name, namespace }]),
  ];
  return [
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: named,
      spec: { ports: [{ name: "tls", port: servicePort, targetPort: ports.api }] },
    },
    {
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { ...named, labels },
      addressType: `IPv${family}`,
      ports: [{ name: "tls", port: ports.api }],
      endpoints: endpointsOf(addresses),
    },
    ...(backend.keptByAgents ? forAgents : []),
  ] as Manifest[];
}

/** Those of the objects that a backend can have which are there, whoever wrote them. */
export async function readBackend(client: KubeClient, exposed: ExposedService): Promise<Manifest[]> {
  const all = backendObjects({ ...exposed, clusterUid: "", family: 4, addresses: [], keptByAgents: true });
  return (await allFinished(all.map((object) => client.get<Manifest>(pathOf(object))))).flatMap((found) => found ?? []);
}

/** One that has none needs no right to the other kinds. */
export async function deleteOwnBackend(client: KubeClient, exposed: ExposedService, clusterUid: string): Promise<void> {
  const service = await client.get<Manifest>(`/api/v1/namespaces/${exposed.namespace}/services/${exposed.service}`);
  if (!service || !isOwnedBy(clusterUid, service)) return;
  for (const object of (await readBackend(client, exposed)).toReversed())
    if (isOwnedBy(clusterUid, object)) await client.delete(pathOf(object));
}

export const isOwnedBy = (clusterUid: string | undefined, { metadata }: Manifest): boolean =>
  clusterUid !== undefined && metadata.annotations?.[clusterAnnotation] === clusterUid;

export function backendChanges(backend: Backend, found: readonly Manifest[]): BackendChanges {
  const wanted = backendObjects(backend);
  const isWanted = ({ kind }: Manifest): boolean => wanted.some((object) => object.kind === kind);
  const foreign = found.find((object) => isWanted(object) && !isOwnedBy(backend.clusterUid, object));
  if (foreign) {
    const { namespace, name } = foreign.metadata;
    throw new RefusedError(`${foreign.kind} ${namespace}/${name} exists, and was not written for this cluster`, {
      hint: "Give api.expose another service, or delete that object if its cluster is gone.",
    });
  }
  const isInPlace = ({ endpoints, ...object }: Manifest): boolean =>
    found.some((live) => holds(live, backend.keptByAgents || !endpoints ? object : { ...object, endpoints }));
  return {
    written: wanted.filter((object) => !isInPlace(object)),
    removed: found.filter((object) => !isWanted(object) && isOwnedBy(backend.clusterUid, object)),
  };
}

export async function writeBackend(client: KubeClient, backend: Backend): Promise<void> {
  const [service] = backendObjects(backend);
  const found = await readBackend(client, backend);
  const { written, removed } = backendChanges(backend, found);
  // Of two clusters that create it, one fails, and then finds the other's. Two applies would both succeed.
  if (service && !found.some(({ kind }) => kind === service.kind)) {
    const path = `${dirname(pathOf(service))}?fieldManager=keeladm`;
    await client.send({ method: "POST", path, body: service }).catch(async (error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
      backendChanges(backend, await readBackend(client, backend));
    });
  }
  for (const object of written) await client.apply(object);
  for (const object of removed) await client.delete(pathOf(object));
}
