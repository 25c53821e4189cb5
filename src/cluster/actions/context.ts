import type { Host } from "../../clients/host/host.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { DrainOptions } from "../../clients/kube/drain.ts";
import type { Session } from "../../engine/session.ts";
import { KeeladmError } from "../../errors.ts";
import { packagedRepository } from "../../kubeadm/images.ts";
import type { Facts } from "../../node/facts.ts";
import type { NodeRecord } from "../../node/records.ts";
import type { WantedAddon } from "../../resources/addons/wanted.ts";
import type { ImageNeeds } from "../../resources/runtime/images.ts";
import { servingControlPlanes, type KnownNode, type ReachedNode, type Situation } from "../../state/cluster-state.ts";
import { isListed } from "../../state/observed.ts";
import type { PlannedAction } from "../action.ts";
import { usesPackages } from "../planner/software.ts";
import type { Contents } from "../wanted-files.ts";

export interface ActionContext {
  readonly session: Session;
  /** As observed just before the action's stage. */
  readonly situation: Situation;
  readonly action: PlannedAction;
  readonly agentSource: string;
  readonly poolAgent?: string | undefined;
  readonly contents: Contents;
  readonly addons: readonly WantedAddon[];
  readonly drain: DrainOptions;
}

export interface Target {
  readonly node: ReachedNode;
  readonly facts: Facts;
  readonly host: Host;
}

export function nodeOf({ situation, action }: ActionContext): KnownNode {
  const node = situation.nodes.find(({ name }) => name === action.node);
  if (!node) throw new Error(`${action.kind} was planned for ${action.node}, which was not observed`);
  return node;
}

/** The listed, reachable node that an action was planned for. */
export async function targetOf(context: ActionContext): Promise<Target> {
  const node = nodeOf(context);
  if (!isListed(node) || !node.facts)
    throw new Error(`${context.action.kind} was planned for ${node.name}, which is not at hand`);
  return { node: { ...node, facts: node.facts }, facts: node.facts, host: await context.session.host(node) };
}

/** A control plane that has the cluster's keys: the one that answered for the API, if any did. */
export function keyHolder(situation: Situation): KnownNode {
  const serving = servingControlPlanes(situation);
  const holder = serving.find(({ name }) => name === situation.api?.via) ?? serving[0];
  if (!holder)
    throw new KeeladmError(
      `no control plane of ${situation.cluster.name} can be reached, or the cluster does not exist yet`,
    );
  return holder;
}

export function apiOf({ session, situation }: Pick<ActionContext, "session" | "situation">): Promise<KubeClient> {
  // One request may take a third of the wait that it is part of.
  return session.gateways.api(keyHolder(situation), session.timeout.seconds / 3);
}

export async function recordedTargetOf(context: ActionContext): Promise<Target & { readonly record: NodeRecord }> {
  const target = await targetOf(context);
  if (!target.node.record)
    throw new Error(`${context.action.kind} was planned for ${target.node.name}, which has not joined`);
  return { ...target, record: target.node.record };
}

export function imageNeedsOf(
  { session, situation }: Pick<ActionContext, "session" | "situation">,
  node: ReachedNode,
): ImageNeeds {
  return {
    role: node.role,
    configuration: situation.configuration,
    source: () => session.supply.sourceFor(situation, node.facts),
    // A local container starts with it, and a local virtual machine could not pull it.
    extras:
      node.pool.local?.vm && usesPackages(situation) && !situation.bundles?.length
        ? [`${packagedRepository}/busybox:1`]
        : [],
  };
}
