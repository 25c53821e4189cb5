import type { CheckedGatewayApi } from "../check.ts";
import { servicePort } from "../exposure.ts";
import { kinds, typeOf, type RoutingObject } from "../kinds.ts";
import { metadataFor } from "../ownership.ts";

export interface ParentReference {
  readonly kind?: string;
  readonly namespace?: string;
  readonly name: string;
  readonly sectionName?: string | undefined;
  readonly port?: number;
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
  readonly message?: string;
  readonly observedGeneration?: number;
}

export interface Route extends RoutingObject {
  readonly spec?: {
    readonly parentRefs?: readonly ParentReference[];
    readonly hostnames?: readonly string[];
    readonly rules?: readonly object[];
  };
  readonly status?: {
    readonly parents?: readonly { readonly parentRef: ParentReference; readonly conditions?: readonly Condition[] }[];
  };
}

export function tlsRoute(exposure: CheckedGatewayApi, apiVersion: string = typeOf(kinds.tlsRoute).apiVersion): Route {
  const { namespace, ...local } = exposure.gateway;
  return {
    apiVersion,
    kind: kinds.tlsRoute.kind,
    metadata: metadataFor(exposure),
    spec: {
      parentRefs: [namespace === exposure.namespace ? local : exposure.gateway],
      hostnames: exposure.hosts,
      rules: [{ backendRefs: [{ name: exposure.service, port: servicePort }] }],
    },
  };
}

export const parentName = (route: Route, { namespace = route.metadata.namespace, name }: ParentReference): string =>
  `${namespace}/${name}`;

/** What controllers say of this parent, leaving out what they said of the route before its last change. */
export function conditionsFor(route: Route, parent: ParentReference): Condition[] {
  const { generation } = route.metadata;
  return (route.status?.parents ?? [])
    .filter(({ parentRef }) => parentName(route, parentRef) === parentName(route, parent))
    .filter(({ parentRef }) => [undefined, parent.sectionName].includes(parentRef.sectionName))
    .flatMap(({ conditions = [] }) => conditions)
    .filter(({ observedGeneration = generation }) => observedGeneration === generation);
}
