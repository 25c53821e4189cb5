import { pluralOf, type KubeObject, type Manifest } from "../../../clients/kube/objects.ts";
import type { Via } from "./exposure.ts";

export interface Kind {
  readonly via: Via;
  readonly group: string;
  readonly kind: string;
  /** Those that keeladm can use, the best first. */
  readonly versions: readonly [string, ...string[]];
  /** Read only to see which names are taken. */
  readonly readOnly?: boolean;
}

const istio = { via: "istio", group: "networking.istio.io", versions: ["v1beta1"] } as const;
const gatewayApi = { via: "gateway-api", group: "gateway.networking.k8s.io", readOnly: true } as const;

/** In the order in which their objects are deleted. */
export const kinds = {
  destinationRule: { ...istio, kind: "DestinationRule" },
  envoyFilter: { ...istio, kind: "EnvoyFilter", versions: ["v1alpha3"] },
  istioGateway: { ...istio, kind: "Gateway" },
  virtualService: { ...istio, kind: "VirtualService" },
  tlsRoute: { ...gatewayApi, kind: "TLSRoute", versions: ["v1", "v1alpha3", "v1alpha2"], readOnly: false },
  gateway: { ...gatewayApi, kind: "Gateway", versions: ["v1", "v1beta1"] },
  httpRoute: { ...gatewayApi, kind: "HTTPRoute", versions: ["v1", "v1beta1"] },
  grpcRoute: { ...gatewayApi, kind: "GRPCRoute", versions: ["v1", "v1alpha2"] },
} as const satisfies Record<string, Kind>;

/** An object of one of those kinds. What others wrote may lack any field of its spec. */
export interface RoutingObject<Spec = object> extends Manifest {
  readonly metadata: Omit<KubeObject["metadata"], "ownerReferences"> & {
    readonly namespace: string;
    readonly generation?: number;
    readonly finalizers?: readonly string[];
    readonly ownerReferences?: readonly { readonly kind: string; readonly [field: string]: unknown }[];
  };
  readonly spec?: Spec;
}

/** What a cluster holds of those kinds, in all its namespaces. */
export interface Survey {
  readonly objects: readonly RoutingObject[];
  /** The `apiVersion` of each kind that is installed. */
  readonly served: ReadonlyMap<Kind, string>;
}

export const typeOf = ({ group, kind, versions }: Kind): { apiVersion: string; kind: string } => ({
  apiVersion: `${group}/${versions[0]}`,
  kind,
});

/** In all namespaces. */
export const collectionOf = (apiVersion: string, { kind }: Kind): string => `/apis/${apiVersion}/${pluralOf(kind)}`;

export const isOfKind = (object: RoutingObject, { group, kind }: Kind): boolean =>
  object.kind === kind && object.apiVersion.startsWith(`${group}/`);

export const ofKind = <T extends RoutingObject>(objects: readonly RoutingObject[], ...wanted: Kind[]): T[] =>
  objects.filter((object) => wanted.some((kind) => isOfKind(object, kind))) as T[];

export const kindsOf = (via: Via | undefined): Kind[] =>
  Object.values<Kind>(kinds).filter((kind) => via === undefined || kind.via === via);

export const nameOf = ({ metadata }: RoutingObject): string => `${metadata.namespace}/${metadata.name}`;
export const describe = (object: RoutingObject): string => `${object.kind} ${nameOf(object)}`;

/** The same at every version of its kind. */
export const identityOf = (object: RoutingObject): string => `${object.apiVersion.split("/")[0]} ${describe(object)}`;
