import { applyPatch } from "rfc6902";

export const timeKey = "cloudnativegame.io/fake-time";
export const processKey = "cloudnativegame.io/process-name";
export const excludeKey = "keeladm/fake-time-exclude";

export const podWith = (annotations, spec = {}) => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { generateName: "web-", annotations },
  spec: { containers: [{ name: "main", image: "web:1" }], ...spec },
});

export const reviewOf = (object, request = {}) => ({
  apiVersion: "admission.k8s.io/v1",
  kind: "AdmissionReview",
  request: {
    uid: "705ab4f5-6393-11e8-b7cc-42010a800002",
    kind: { group: "", version: "v1", kind: "Pod" },
    resource: { group: "", version: "v1", resource: "pods" },
    namespace: "shop",
    operation: "CREATE",
    object,
    ...request,
  },
});

/** Applied by a library that shares no code with what made the patch. */
export function applied(object, patch) {
  const holder = { value: structuredClone(object) };
  const failures = applyPatch(
    holder,
    patch.map((operation) => ({ ...operation, path: `/value${operation.path}` })),
  ).filter(Boolean);
  if (failures.length > 0) throw failures[0];
  return holder.value;
}

export const patched = (pod, { patch }) =>
  patch ? applied(pod, JSON.parse(Buffer.from(patch, "base64").toString())) : pod;

export const variablesOf = ({ env = [] }) => Object.fromEntries(env.map(({ name, value }) => [name, value]));
