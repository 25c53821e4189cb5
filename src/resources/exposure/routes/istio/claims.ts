import type { TextMap } from "../../../../clients/kube/objects.ts";
import type { CheckedIstio } from "../check.ts";
import type { Claim } from "../claims.ts";
import { servicePort } from "../exposure.ts";
import { kinds, nameOf, ofKind, type RoutingObject } from "../kinds.ts";
import { ownerFor } from "../ownership.ts";

interface Server {
  readonly hosts?: readonly string[];
  readonly port?: { readonly number?: number };
}

type Gateway = RoutingObject<{ readonly selector?: TextMap; readonly servers?: readonly Server[] }>;
type VirtualService = RoutingObject<{ readonly hosts?: readonly string[]; readonly gateways?: readonly string[] }>;

/** One pod can carry both sets of labels unless they give a key two values. */
export function maySelectSamePods(theirs: TextMap | undefined, ours: TextMap): boolean {
  return Object.entries(theirs ?? {}).every(([key, value]) => !Object.hasOwn(ours, key) || ours[key] === value);
}

const serversOnPort = ({ spec }: Gateway): Server[] =>
  (spec?.servers ?? []).filter(({ port }) => port?.number === servicePort);

/** The names that are served on this gateway's port: by a Gateway, or by a route behind one that takes any name. */
export function istioClaims(objects: readonly RoutingObject[], exposure: CheckedIstio): Claim[] {
  const gateways = ofKind<Gateway>(objects, kinds.istioGateway).filter(
    (gateway) => serversOnPort(gateway).length > 0 && maySelectSamePods(gateway.spec?.selector, exposure.gatewayLabels),
  );
  const gatewayNames = new Set([ownerFor(exposure), ...gateways.map(nameOf)]);
  const routes = ofKind<VirtualService>(objects, kinds.virtualService).filter(({ metadata, spec }) =>
    spec?.gateways?.some((name) => gatewayNames.has(name.includes("/") ? name : `${metadata.namespace}/${name}`)),
  );
  // A Gateway may put a namespace before a host.
  const claim = (holder: RoutingObject, hosts: readonly string[] = []): Claim[] =>
    hosts.map((host) => ({ holder, host: host.replace(/.*\//, "").toLowerCase() }));
  return [
    ...gateways.flatMap((gateway) => serversOnPort(gateway).flatMap(({ hosts }) => claim(gateway, hosts))),
    ...routes.flatMap((route) => claim(route, route.spec?.hosts)),
  ];
}
