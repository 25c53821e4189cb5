import { isBeingDeleted } from "../../../clients/kube/objects.ts";
import { KeeladmError, RefusedError } from "../../../errors.ts";
import type { CheckedExposure, CheckedGatewayApi, CheckedIstio } from "./check.ts";
import { refuseHeldHosts } from "./claims.ts";
import { updated } from "./compare.ts";
import type { ObjectChange, Withdrawal } from "./exposure.ts";
import { gatewayApiClaims } from "./gateway-api/claims.ts";
import { findAttachment } from "./gateway-api/listener.ts";
import { tlsRoute } from "./gateway-api/route.ts";
import { istioClaims } from "./istio/claims.ts";
import { istioObjects } from "./istio/objects.ts";
import { filterNameAmong, idleListeners, refuseProxyClashes } from "./istio/proxy-sharing.ts";
import { describe, identityOf, kinds, kindsOf, ofKind, type RoutingObject, type Survey } from "./kinds.ts";
import { belongsTo, ownerAnnotation, ownerOf } from "./ownership.ts";

export interface Step {
  readonly change: ObjectChange["change"];
  /** What is sent; or what is there, if it stays or goes. */
  readonly object: RoutingObject;
}

interface DesiredRoute {
  readonly wanted: readonly RoutingObject[];
  readonly refuseClashes: () => void;
}

/** What brings the cluster to this exposure. The new objects come before the old ones go. */
export function planDeploy(survey: Survey, exposure: CheckedExposure): Step[] {
  const missing = kindsOf(exposure.via).find((kind) => !kind.readOnly && !survey.served.has(kind));
  if (missing) {
    throw new KeeladmError(`the cluster does not serve ${missing.kind} in ${missing.group}`, {
      hint:
        exposure.via === "istio"
          ? "Install Istio first."
          : "Install the CRDs of Gateway API 1.5 or later, or the experimental ones of an earlier release.",
    });
  }
  const { wanted, refuseClashes } =
    exposure.via === "istio" ? istioRoute(survey, exposure) : gatewayApiRoute(survey, exposure);
  const live = new Map(survey.objects.map((object) => [identityOf(object), object]));
  const writes = wanted.map((object) => stepTo(object, live.get(identityOf(object))));
  // What is in place stays so, even if someone has claimed its names since.
  if (writes.some(({ change }) => change !== "unchanged")) refuseClashes();

  const kept = new Set(wanted.map(identityOf));
  const stale = survey.objects.filter((object) => belongsTo(object, exposure) && !kept.has(identityOf(object)));
  return [...writes, ...deletions(survey, stale, wanted)];
}

export function planDestroy(survey: Survey, withdrawal: Withdrawal): Step[] {
  return deletions(survey, ownedIn(survey, withdrawal), []);
}

export function ownedIn({ objects }: Survey, withdrawal: Withdrawal): RoutingObject[] {
  return ofKind(objects, ...kindsOf(withdrawal.via)).filter((object) => belongsTo(object, withdrawal));
}

function istioRoute({ objects }: Survey, exposure: CheckedIstio): DesiredRoute {
  const proxyFilterName = exposure.proxyFilterName ?? filterNameAmong(objects, exposure);
  return {
    wanted: istioObjects({ ...exposure, proxyFilterName }),
    refuseClashes: () => {
      refuseHeldHosts(istioClaims(objects, exposure), exposure);
      refuseProxyClashes(objects, exposure);
    },
  };
}

function gatewayApiRoute({ objects, served }: Survey, exposure: CheckedGatewayApi): DesiredRoute {
  const attachment = findAttachment(objects, exposure);
  const gateway = { ...exposure.gateway, sectionName: attachment.listener.name };
  return {
    wanted: [tlsRoute({ ...exposure, gateway }, served.get(kinds.tlsRoute))],
    refuseClashes: () => refuseHeldHosts(gatewayApiClaims(objects, attachment), exposure),
  };
}

function stepTo(wanted: RoutingObject, live: RoutingObject | undefined): Step {
  if (!live) return { change: "created", object: wanted };
  if (ownerOf(live) !== ownerOf(wanted)) {
    throw new RefusedError(`${describe(live)} exists, and keeladm did not write it for this API server`, {
      hint: `Delete it, or hand it over with the annotation ${ownerAnnotation}=${ownerOf(wanted)}.`,
    });
  }
  if (isBeingDeleted(live))
    throw new KeeladmError(`${describe(live)} is being deleted`, { hint: "Run this again when it is gone." });
  const object = updated(live, wanted);
  return object ? { change: "updated", object } : { change: "unchanged", object: live };
}

/** A listener goes before its last filter, by which a run that was cut short finds it again. */
function deletions({ objects }: Survey, leaving: readonly RoutingObject[], arriving: readonly RoutingObject[]): Step[] {
  return [...idleListeners(objects, leaving, arriving), ...leaving].map((object) => ({ change: "deleted", object }));
}
