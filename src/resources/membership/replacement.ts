// A machine of another flavor or image: the new one joins first, and then the old one leaves as a pruned node does.
import { awaitNode } from "../../clients/kube/await-node.ts";
import { inCluster, type Description } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { components } from "../../kubeadm/paths.ts";
import { awaitHealthy } from "../../node/components.ts";
import type { Machine } from "../../providers/machine.ts";
import type { ClusterState, ListedNode } from "../../state/cluster-state.ts";
import { isControlPlane, unfitness } from "../../state/observed.ts";
import { TimeoutError } from "../../wait.ts";
import { volumesOn } from "../machine/volumes.ts";
import { etcdDataOn, replacementKind } from "./removal.ts";

const startSuccessor = inCluster<{ machine: Machine; clusterUid: string }>(
  replacementKind,
  ({ machine, clusterUid }, { machines }) => machines.start(machine, clusterUid),
);

interface Handover {
  readonly name: string;
  readonly successor: string;
  readonly isControlPlane: boolean;
}

const retireMachine = inCluster<Handover>("retire-machine", async (handover, context) => {
  const [{ name, successor }, { controlPlane, hostOf, machines, timeout }] = [handover, context];
  try {
    await awaitNode(await controlPlane.api(), successor, unfitness, timeout);
    if (handover.isControlPlane) await awaitHealthy(await hostOf(successor), components, timeout);
  } catch (error) {
    if (!(error instanceof TimeoutError)) throw error;
    const hint = `${name} still serves. Repair ${successor}, or put the pool's old flavor and image back to give it up.`;
    throw new KeeladmError(error.message, { cause: error, hint });
  }
  await machines.retire(name);
});

/** All that the later steps take away, so that it is asked before anything is made. */
function lossOf(node: ListedNode, state: ClusterState): Omit<Description, "reason"> {
  const volumes = volumesOn(node, state);
  return {
    removes: true,
    evicts: true,
    large: isControlPlane(node) || volumes.length > 0 || node.machine.outdated?.isPresumed,
    destroys: ["its machine", ...etcdDataOn(node), ...volumes],
  };
}

const retiredMachines: Resource = {
  name: "machine",
  diff: (state) => ({
    changes: state.listed.flatMap((node) => {
      const [{ name }, { successor }] = [node, node.machine];
      if (successor === undefined) return [];
      const reason = `it is drained and deleted once ${successor} serves`;
      const handover = { name, successor, isControlPlane: isControlPlane(node) };
      return retireMachine(node, handover, { ...lossOf(node, state), reason, partOf: replacementKind });
    }),
  }),
};

const outdatedMachines: Resource = {
  name: "machine",
  diff: (state) => ({
    changes: state.listed.flatMap((node) => {
      const { values, next: machine } = node.machine.outdated ?? {};
      if (!machine) return [];
      const reason = `${machine.name} joins in its place, and then it is drained and deleted`;
      const description = { reason, values, adds: machine.name, disrupts: ["workloads"] as const };
      return startSuccessor(node, { machine, clusterUid: state.uid ?? "" }, { ...lossOf(node, state), ...description });
    }),
  }),
};

/** They come last in a workflow, so that each batch has joined and its old nodes are gone before the next is made. */
export const replacements: readonly Resource[] = [retiredMachines, outdatedMachines];
