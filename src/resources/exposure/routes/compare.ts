import { isDeepStrictEqual } from "node:util";
import type { RoutingObject } from "./kinds.ts";

/**
 * Values that mean the same as no value, by their path in a spec. Go's clients leave Istio's zero values
 * out, and the API server fills in Gateway API's defaults.
 */
const implied: Readonly<Record<string, unknown>> = {
  "servers.tls.mode": "PASSTHROUGH",
  "trafficPolicy.tls.mode": "DISABLE",
  "trafficPolicy.outlierDetection.minHealthPercent": 0,
  "configPatches.match.context": "ANY",
  "parentRefs.group": "gateway.networking.k8s.io",
  "parentRefs.kind": "Gateway",
  "rules.backendRefs.group": "",
  "rules.backendRefs.kind": "Service",
  "rules.backendRefs.weight": 1,
};

function withoutImplied(value: unknown, path: readonly string[] = []): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutImplied(item, path));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .filter(([key, field]) => field !== implied[[...path, key].join(".")])
      .map(([key, field]) => [key, withoutImplied(field, [...path, key])]),
  );
}

/** The live object with the spec, and any labels and owners, of the wanted one. `undefined` if it has them already. */
export function updated(live: RoutingObject, wanted: RoutingObject): RoutingObject | undefined {
  const metadata = { ...live.metadata, ...wanted.metadata, annotations: live.metadata.annotations ?? {} };
  const same =
    isDeepStrictEqual(metadata, live.metadata) &&
    isDeepStrictEqual(withoutImplied(live.spec), withoutImplied(wanted.spec));
  return same ? undefined : { ...live, ...wanted, metadata };
}
