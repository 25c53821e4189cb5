import type { Manifest } from "../../../clients/kube/objects.ts";
import { checkExposure } from "./check.ts";
import type { Exposure } from "./exposure.ts";
import { tlsRoute } from "./gateway-api/route.ts";
import { istioObjects } from "./istio/objects.ts";

/**
 * The objects, with no look at a cluster. So a TLSRoute is `v1` and names a listener only if `gateway` does, and an
 * EnvoyFilter has an owner only with `namespaceUID`.
 */
export function exposureObjects(exposure: Exposure): Manifest[] {
  const checked = checkExposure(exposure);
  const objects = checked.via === "istio" ? istioObjects(checked) : [tlsRoute(checked)];
  // The objects share parts, and the caller may well change one.
  return JSON.parse(JSON.stringify(objects)) as Manifest[];
}
