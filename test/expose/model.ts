import { checkExposure } from "../../src/resources/exposure/routes/check.ts";
import { describe, identityOf, kindsOf, typeOf } from "../../src/resources/exposure/routes/kinds.ts";
import { planDeploy, planDestroy } from "../../src/resources/exposure/routes/plan.ts";

export const istio = (more = {}) => ({ via: "istio", service: "api", namespace: "a", hosts: ["a.example"], ...more });
export const gatewayApi = (more = {}) => istio({ via: "gateway-api", gateway: "edge/main", ...more });

export const passthrough = (name, more = {}) => ({
  name,
  port: 443,
  protocol: "TLS",
  tls: { mode: "Passthrough" },
  ...more,
});

function objectOf(apiVersion, kind, path, spec, more = {}) {
  const [namespace, name] = path.split("/");
  return { apiVersion, kind, metadata: { namespace, name }, spec, ...more };
}
export const istioObject = (...parts) => objectOf("networking.istio.io/v1beta1", ...parts);
export const gatewayApiObject = (...parts) => objectOf("gateway.networking.k8s.io/v1", ...parts);
export const gateway = (path, listeners, more = {}) =>
  gatewayApiObject("Gateway", path, { gatewayClassName: "traefik", listeners }, more);

/** A cluster that only stores objects. Its operations return what they changed. */
export function clusterWith(...initial) {
  const stored = new Map(initial.map((object) => [identityOf(object), object]));
  const served = new Map(kindsOf(undefined).map((kind) => [kind, typeOf(kind).apiVersion]));
  const objects = () => JSON.parse(JSON.stringify([...stored.values()]));
  const take = (steps) => {
    for (const { change, object } of steps) {
      if (change === "deleted") stored.delete(identityOf(object));
      else stored.set(identityOf(object), structuredClone(object));
    }
    return steps
      .filter(({ change }) => change !== "unchanged")
      .map((step) => `${step.change} ${describe(step.object)}`);
  };
  return {
    served,
    objects,
    find: (name) => [...stored.values()].find((object) => describe(object) === name),
    put: (object) => stored.set(identityOf(object), object),
    /** With `limit`, the run is cut short after that many steps. */
    expose: (exposure, limit) =>
      take(planDeploy({ objects: objects(), served }, checkExposure(exposure)).slice(0, limit)),
    unexpose: (withdrawal, limit) => take(planDestroy({ objects: objects(), served }, withdrawal).slice(0, limit)),
  };
}
