// Whether a cluster enforces NetworkPolicy, and what a change of that would do to it.
import type { KubeObject } from "../../clients/kube/objects.ts";
import type { Description } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { policiesPath } from "../../policy/objects.ts";
import { shortList } from "../../short-list.ts";
import type { Cluster } from "../../spec/cluster.ts";
import type { ClusterState } from "../../state/cluster-state.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** As NAMESPACE/NAME. They are read only where their enforcement would begin or end. */
    readonly policies?: readonly string[];
  }
}

/** Other network plugins see to it themselves. */
export const enforcesPolicies = ({ network }: Cluster): boolean =>
  network.enforcePolicies && ["bridge", "flannel"].includes(network.cni.name);

const isSwitched = ({ api, cluster }: ClusterState): boolean =>
  api !== undefined && (api.record?.enforcesPolicies ?? false) !== enforcesPolicies(cluster);

export async function observePolicies(
  state: ClusterState,
  { controlPlane }: ChangeContext,
): Promise<Partial<ClusterState>> {
  if (!isSwitched(state)) return {};
  const nameOf = ({ metadata }: KubeObject): string => `${metadata.namespace}/${metadata.name}`;
  return { policies: (await (await controlPlane.api()).list(policiesPath, nameOf)).items };
}

/** Policies that were ignored until now may have been wrong all along, so that must be confirmed. So must opening what they close. */
export function policyChangeIn(state: ClusterState): Pick<Description, "reason" | "removes"> | undefined {
  if (!isSwitched(state)) return undefined;
  const { policies = [], cluster } = state;
  const [verb, effect] = enforcesPolicies(cluster)
    ? ["starts", "cut what they deny"]
    : ["stops", "open what they deny"];
  const stake = policies.length > 0 ? `, which will ${effect}: ${shortList(policies)}` : "";
  return { reason: `it ${verb} enforcing NetworkPolicies${stake}`, removes: policies.length > 0 };
}
