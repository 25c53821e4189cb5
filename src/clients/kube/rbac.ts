import type { Manifest } from "./objects.ts";

const apiGroup = "rbac.authorization.k8s.io";

export const group = (name: string): object => ({ apiGroup, kind: "Group", name });
export const user = (name: string): object => ({ apiGroup, kind: "User", name });

/**
 * A role and its binding, under one name; or, given the name of a role that exists, the binding alone. With no
 * namespace, they hold in the whole cluster.
 */
export function rbac(
  metadata: Manifest["metadata"],
  role: readonly object[] | string,
  subjects: readonly object[],
): Manifest[] {
  const kind = metadata.namespace === undefined ? "ClusterRole" : "Role";
  const common = { apiVersion: `${apiGroup}/v1`, metadata };
  const roleRef = { apiGroup, kind, name: typeof role === "string" ? role : metadata.name };
  const binding = { ...common, kind: `${kind}Binding`, roleRef, subjects };
  return typeof role === "string" ? [binding] : [{ ...common, kind, rules: role }, binding];
}
