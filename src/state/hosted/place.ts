// Where a hosted control plane's objects lie in the hosting cluster, and what they are called.
import { pathOf, type Manifest } from "../../clients/kube/objects.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hostedOf } from "../../spec/resolve.ts";

/** Several clusters may share a namespace, so each object's name starts with its cluster's. */
export interface Place {
  readonly cluster: string;
  readonly namespace: string;
}

export const placeOf = (cluster: Cluster): Place => ({
  cluster: cluster.name,
  namespace: hostedOf(cluster)?.namespace ?? "",
});

/** On each of a cluster's objects, with its name. */
export const hostedLabel = "keeladm/hosted";
export const partLabel = "app.kubernetes.io/component";

/** On a namespace that keeladm has made, and so may delete. */
export const madeAnnotation = "keeladm/made";

/** Those that have pods, and the ConfigMaps of keeladm's own programs. */
export type Part = "etcd" | "api" | "controllers" | "upkeep" | "volume" | "program";

export const labelsOf = ({ cluster }: Place, part?: Part): Record<string, string> => ({
  [hostedLabel]: cluster,
  ...(part && { [partLabel]: part }),
});

/** The kinds that a hosted control plane is made of, in the order in which they are deleted. Its keys go last. */
export const hostedKinds = {
  CronJob: "batch/v1",
  Job: "batch/v1",
  Deployment: "apps/v1",
  StatefulSet: "apps/v1",
  Pod: "v1",
  PodDisruptionBudget: "policy/v1",
  NetworkPolicy: "networking.k8s.io/v1",
  RoleBinding: "rbac.authorization.k8s.io/v1",
  Role: "rbac.authorization.k8s.io/v1",
  ServiceAccount: "v1",
  Service: "v1",
  PersistentVolumeClaim: "v1",
  ConfigMap: "v1",
  Secret: "v1",
} as const;

export type HostedKind = keyof typeof hostedKinds;

export const nameIn = ({ cluster }: Pick<Place, "cluster">, suffix: string): string => `${cluster}-${suffix}`;

/** `name` is the whole name. */
export const objectIn = (place: Place, kind: HostedKind, name: string, fields: object = {}, part?: Part): Manifest => ({
  apiVersion: hostedKinds[kind],
  kind,
  metadata: { name, namespace: place.namespace, labels: labelsOf(place, part) },
  ...fields,
});

export const pathIn = (place: Place, kind: HostedKind, name = ""): string =>
  pathOf(objectIn(place, kind, name)).replace(/\/$/, "");

/** It names etcd's member, its pod and its Service. */
export const memberName = (place: Place, ordinal: number): string => nameIn(place, `etcd-${ordinal}`);

export const memberNames = (place: Place, count: number): string[] =>
  Array.from({ length: count }, (_, ordinal) => memberName(place, ordinal));

export const addressOf = ({ namespace }: Place, service: string): string => `${service}.${namespace}.svc`;

/** A member that has never started has no name of its own yet. */
export const podAt = (address: string): string => address.split(".")[0] ?? "";

/** As a StatefulSet names it. */
export const claimOf = (member: string): string => `data-${member}`;
