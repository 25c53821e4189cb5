import type { Claim } from "../claims.ts";
import { intersection } from "../hosts.ts";
import { kinds, nameOf, ofKind, type RoutingObject } from "../kinds.ts";
import type { Attachment, Gateway, Listener } from "./listener.ts";
import { conditionsFor, parentName, type ParentReference, type Route } from "./route.ts";

/** The names that routes of any kind serve at the address and port of this listener. */
export function gatewayApiClaims(objects: readonly RoutingObject[], ours: Attachment): Claim[] {
  const neighbours = ofKind<Gateway>(objects, kinds.gateway)
    .filter((gateway) => mayShareAddress(gateway, ours.gateway))
    .flatMap((gateway) => (gateway.spec?.listeners ?? []).map((listener) => ({ gateway, listener })))
    .filter(({ listener }) => listener.port === ours.listener.port);
  return ofKind<Route>(objects, kinds.tlsRoute, kinds.httpRoute, kinds.grpcRoute).flatMap((route) =>
    neighbours
      .filter((neighbour) => route.spec?.parentRefs?.some((parent) => attaches(route, parent, neighbour)))
      .flatMap(({ listener }) => hostsOn(listener, route))
      .map((host) => ({ holder: route, host })),
  );
}

/** Some controllers, Traefik among them, serve all the Gateways of a class on one socket. */
function mayShareAddress(a: Gateway, b: Gateway): boolean {
  const addressesOf = ({ status }: Gateway): string[] => (status?.addresses ?? []).map(({ value }) => value);
  const [ofA, ofB] = [addressesOf(a), addressesOf(b)];
  if (ofA.length > 0 && ofB.length > 0) return ofA.some((address) => ofB.includes(address));
  return a.spec?.gatewayClassName === b.spec?.gatewayClassName;
}

function attaches(route: Route, parent: ParentReference, { gateway, listener }: Attachment): boolean {
  const { kind = "Gateway", sectionName = listener.name, port = listener.port } = parent;
  return (
    kind === "Gateway" &&
    parentName(route, parent) === nameOf(gateway) &&
    sectionName === listener.name &&
    port === listener.port &&
    listener.protocol === (route.kind === kinds.tlsRoute.kind ? "TLS" : "HTTPS") &&
    // Or a namespace that may not use the gateway could still keep others from a name.
    !conditionsFor(route, parent).some(({ reason }) => reason === "NotAllowedByListeners")
  );
}

function hostsOn({ hostname = "*" }: Listener, { spec }: Route): string[] {
  return (spec?.hostnames?.length ? spec.hostnames : ["*"]).flatMap((host) => intersection(host, hostname) ?? []);
}
