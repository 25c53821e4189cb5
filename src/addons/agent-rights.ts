import type { Manifest } from "../kube/objects.ts";

const apiVersion = "rbac.authorization.k8s.io/v1";
const apiGroup = "rbac.authorization.k8s.io";
const metadata = { name: "keeladm:agent" };

/** The agent signs in as its node, which by itself may read only its own Node. */
export const agentRights: readonly Manifest[] = [
  {
    apiVersion,
    kind: "ClusterRole",
    metadata,
    rules: [{ apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch"] }],
  },
  {
    apiVersion,
    kind: "ClusterRoleBinding",
    metadata,
    roleRef: { apiGroup, kind: "ClusterRole", name: metadata.name },
    subjects: [{ apiGroup, kind: "Group", name: "system:nodes" }],
  },
];
