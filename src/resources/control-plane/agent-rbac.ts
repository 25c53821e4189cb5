import type { Manifest } from "../../clients/kube/objects.ts";
import { group, rbac } from "../../clients/kube/rbac.ts";

/** The agent signs in as its node, which by itself may read only its own Node. */
export const agentRbac: readonly Manifest[] = rbac(
  { name: "keeladm:agent" },
  [{ apiGroups: [""], resources: ["nodes"], verbs: ["list", "watch"] }],
  [group("system:nodes")],
);
