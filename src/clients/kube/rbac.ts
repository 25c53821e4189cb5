import type { Manifest } from "./objects.ts";

const apiGroup = "rbac.authorization.k8s.io";

export const group = (name: string): object => ({ apiGroup, kind: "Group", name });

/** A role and its binding, under one name. With no namespace, they hold in the whole cluster. */
export function rbac(
  metadata: Manifest["metadata"],
  rules: readonly object[],
  subjects: readonly object[],
): Manifest[] {
  const kind = metadata.namespace === undefined ? "ClusterRole" : "Role";
  const common = { apiVersion: `${apiGroup}/v1`, metadata };
  return [
    { ...common, kind, rules },
    { ...common, kind: `${kind}Binding`, roleRef: { apiGroup, kind, name: metadata.name }, subjects },
  ];
}
