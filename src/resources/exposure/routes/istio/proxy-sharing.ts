import { isDeepStrictEqual } from "node:util";
import ipaddr from "ipaddr.js";
import type { TextMap } from "../../../../clients/kube/objects.ts";
import { RefusedError } from "../../../../errors.ts";
import type { CheckedIstio } from "../check.ts";
import { describe, kinds, ofKind, type RoutingObject } from "../kinds.ts";
import { belongsTo, ownerOf, sharedOwner } from "../ownership.ts";
import { maySelectSamePods } from "./claims.ts";
import { longFilterName, proxyPort } from "./proxy-objects.ts";

interface Patch {
  readonly applyTo?: string;
  readonly match?: { readonly listener?: { readonly portNumber?: number } };
  // No schema checks what a patch's value holds.
  readonly patch?: { readonly value?: { readonly filter_chain_match?: { readonly prefix_ranges?: unknown } } };
}

type EnvoyFilter = RoutingObject<{
  readonly workloadSelector?: { readonly labels?: TextMap };
  readonly configPatches?: readonly Patch[];
}>;

const filtersIn = (objects: readonly RoutingObject[], namespace: string): EnvoyFilter[] =>
  ofKind<EnvoyFilter>(objects, kinds.envoyFilter).filter(({ metadata }) => metadata.namespace === namespace);

const proxyChains = ({ spec }: EnvoyFilter): Patch[] =>
  (spec?.configPatches ?? []).filter(
    ({ applyTo, match }) => applyTo === "FILTER_CHAIN" && match?.listener?.portNumber === proxyPort,
  );

/** The filters, whoever wrote them, that need the PROXY listener of this namespace. */
const listenerUsers = (objects: readonly RoutingObject[], namespace: string): EnvoyFilter[] =>
  filtersIn(objects, namespace).filter((filter) => proxyChains(filter).length > 0);

/** The long name, where another API server has the namespace's. It is kept when that one leaves. */
export function filterNameAmong(objects: readonly RoutingObject[], exposure: CheckedIstio): string | undefined {
  const long = longFilterName(exposure);
  const needed = filtersIn(objects, exposure.gatewayNamespace).some((filter) =>
    belongsTo(filter, exposure)
      ? filter.metadata.name === long
      : filter.metadata.name === exposure.namespace && ownerOf(filter) !== undefined,
  );
  return needed ? long : undefined;
}

export function refuseProxyClashes(objects: readonly RoutingObject[], exposure: CheckedIstio): void {
  const { gatewayNamespace, gatewayLabels, proxyClusterIP, proxyListener } = exposure;
  if (proxyClusterIP === undefined) return;
  const others = listenerUsers(objects, gatewayNamespace).filter((filter) => !belongsTo(filter, exposure));
  // Envoy rejects a listener with two chains that match alike, for every API server on it.
  const rival = others.find(
    (filter) =>
      maySelectSamePods(filter.spec?.workloadSelector?.labels, gatewayLabels) && matchesAddress(filter, proxyClusterIP),
  );
  if (rival) throw new RefusedError(`${describe(rival)} already has the proxy cluster IP ${proxyClusterIP}`);

  const listener = filtersIn(objects, gatewayNamespace).find((filter) => ownerOf(filter) === sharedOwner);
  const [user] = others;
  if (proxyListener && listener && user && !isDeepStrictEqual(listener.spec?.workloadSelector?.labels, gatewayLabels)) {
    throw new RefusedError(
      `the PROXY listener in ${gatewayNamespace} has other labels, and ${describe(user)} uses it`,
      {
        hint: "Give the same gateway labels as it has, or leave the listener out.",
      },
    );
  }
}

function matchesAddress(filter: EnvoyFilter, address: string): boolean {
  const plain = (text: unknown): unknown =>
    typeof text === "string" && ipaddr.isValid(text) ? ipaddr.parse(text).toNormalizedString() : text;
  return proxyChains(filter)
    .flatMap(({ patch }) => patch?.value?.filter_chain_match?.prefix_ranges)
    .some((range) => plain((range as { address_prefix?: unknown } | undefined)?.address_prefix) === plain(address));
}

/** The objects of each PROXY listener that loses its last user when `leaving` goes and `arriving` comes. */
export function idleListeners(
  objects: readonly RoutingObject[],
  leaving: readonly RoutingObject[],
  arriving: readonly RoutingObject[],
): RoutingObject[] {
  const after = [...objects.filter((object) => !leaving.includes(object)), ...arriving];
  return objects.filter((object) => {
    const { namespace } = object.metadata;
    if (ownerOf(object) !== sharedOwner) return false;
    return listenerUsers(leaving, namespace).length > 0 && listenerUsers(after, namespace).length === 0;
  });
}
