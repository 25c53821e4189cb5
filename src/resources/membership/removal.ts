import { nodePath } from "../../clients/kube/objects.ts";
import { inCluster, onHost, type Change } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Diff, Resource } from "../../engine/resource.ts";
import { isLocal } from "../../providers/local/provider.ts";
import { shortList } from "../../short-list.ts";
import type { ClusterState, KnownNode } from "../../state/cluster-state.ts";
import { followsOlderCluster, runsEtcd } from "../../state/generations.ts";
import { deleteEntry } from "../../state/inventory.ts";
import { isControlPlane, memberOf } from "../../state/observed.ts";
import { mayReset } from "../../state/recorded-machine.ts";
import { removalOf } from "../etcd/members.ts";
import { volumesOn } from "../machine/volumes.ts";
import { resetNode } from "./reset.ts";
import { isLargeRemoval, pruneProblems } from "./rules.ts";

export const replacementKind = "replace-machine";

export const resetHost = onHost("reset-host", resetNode);

async function forget(name: string, { controlPlane }: ChangeContext): Promise<void> {
  const api = await controlPlane.api();
  await api.delete(nodePath(name));
  await deleteEntry(api, name);
}

const forgetNode = inCluster<string>("forget-node", forget);

const deleteNode = inCluster<string>("delete-node", async (name, context) => {
  await context.machines.delete(name);
  await forget(name, context);
});

/** Its provider remembers that it was replaced, and its entry would not. So here the machine goes last. */
const deleteReplaced = inCluster<string>("delete-node", async (name, context) => {
  await forget(name, context);
  await context.machines.delete(name);
});

export const etcdDataOn = (node: KnownNode): string[] => (isControlPlane(node) ? ["its etcd data and snapshots"] : []);

/** What becomes of the nodes that have left the file. */
export interface Departures {
  readonly prune: boolean;
  /** These only leave the cluster's records, whatever their hosts hold. */
  readonly forget?: readonly string[];
}

/** A control plane that no longer serves. Removing it early costs nothing, and lets etcd take a new member. */
const isDead = (node: KnownNode, { etcd }: ClusterState): boolean =>
  isControlPlane(node) && etcd !== undefined && !memberOf(node, etcd)?.healthy;

/** One that another has replaced needs no pruning. */
const leaving = ({ departed }: ClusterState, prune: boolean): KnownNode[] =>
  departed.filter(({ machine }) => prune || machine.replaced);

/** Those that are gone before any other node is updated. */
export const leavingFirst = (state: ClusterState, { prune, forget = [] }: Departures): KnownNode[] =>
  state.departed.filter(
    (node) => forget.includes(node.name) || ((prune || node.machine.replaced) && isDead(node, state)),
  );

/** After a restore, the old control planes leave the cluster's records. Their disks may hold newer data than the backup. */
export const forgottenNodes = ({ forget = [] }: Departures): Resource => ({
  name: "node",
  diff: ({ departed }) => ({
    changes: departed
      .filter(({ name, entry, kube }) => forget.includes(name) && (entry ?? kube))
      .map((node) => {
        const host = runsEtcd(node) ? "it still runs the old cluster, and is left so" : "its host keeps its data";
        return forgetNode(node, node.name, {
          reason: `it is no control plane of the restored cluster; ${host}`,
          removes: true,
        });
      }),
  }),
});

export const deadControlPlanes = ({ prune }: Departures): Resource => ({
  name: "node",
  diff: (state) =>
    removalsOf(
      leaving(state, prune).filter((node) => isDead(node, state)),
      state,
    ),
});

export const departedNodes = ({ prune, forget = [] }: Departures): Resource => ({
  name: "node",
  diff(state) {
    const going = leaving(state, prune);
    const { warnings = [], ...removals } = removalsOf(
      going.filter((node) => !isDead(node, state)),
      state,
    );
    const kept = state.departed.filter((node) => !going.includes(node) && !forget.includes(node.name));
    const advice = kept.map(({ name }) => `${name} is no longer in the file; \`keeladm apply --prune\` removes it`);
    return { ...removals, warnings: [...warnings, ...advice] };
  },
});

const losesDisk = ({ machine }: KnownNode, { cluster }: ClusterState): boolean =>
  machine.provider !== undefined || isLocal(cluster);

function removalsOf(nodes: readonly KnownNode[], state: ClusterState): Diff {
  const large = isLargeRemoval(
    state,
    state.departed.filter(({ machine }) => !machine.replaced),
  );
  const blind = state.etcd ? [] : nodes.filter(isControlPlane);
  return {
    changes: nodes.flatMap((node) => stepsToRemove(node, state, node.machine.replaced ? isControlPlane(node) : large)),
    warnings: nodes.flatMap((node) => {
      const kept = losesDisk(node, state) ? [] : volumesOn(node, state);
      return kept.length > 0 ? `${node.name} keeps ${shortList(kept)}, which no pod can use once it has left` : [];
    }),
    problems: [
      ...pruneProblems(state, nodes),
      ...blind.map(({ name }) => ({
        host: name,
        message: "it cannot be removed while etcd does not answer",
        unsafe: true,
      })),
    ],
  };
}

/** A node's entry goes last, so that a killed run is finished by the next. */
function stepsToRemove(node: KnownNode, state: ClusterState, large: boolean): Change[] {
  // Its address may have passed to a listed host, whose member this then is.
  const isReused = state.listed.some(({ address }) => address === node.address);
  const member = isControlPlane(node) && !isReused ? memberOf(node, state.etcd) : undefined;
  const { replaced } = node.machine;
  const reason = replaced ? "another machine has its place" : "it has left the file";
  const volumes = losesDisk(node, state) ? volumesOn(node, state) : [];
  const step = {
    reason,
    removes: true,
    large,
    drains: true,
    ...(replaced && { partOf: replacementKind }),
    ...(isControlPlane(node) && { disrupts: ["workloads"] as const }),
  };
  return [
    ...(member ? [removalOf(member, node, state, step)] : []),
    ...(mayReset(node, state) ? [resetHost(node, undefined, { ...step, destroys: etcdDataOn(node) })] : []),
    (replaced ? deleteReplaced : deleteNode)(node, node.name, {
      ...step,
      reason: reason + fateOf(node, state),
      large: large || volumes.length > 0,
      destroys: [...(node.machine.provider ? ["its machine"] : []), ...volumes],
      evicts: node.kube !== undefined,
    }),
  ];
}

function fateOf(node: KnownNode, state: ClusterState): string {
  if (node.machine.provider) return "";
  if (node.failure) return "; its host does not answer, and is left as it is";
  return followsOlderCluster(node, state) ? "; its host follows other control planes, and is left as it is" : "";
}
