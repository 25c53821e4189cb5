import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { inCluster, type Change } from "../../engine/change.ts";
import type { Resource, Workflow } from "../../engine/resource.ts";
import type { Machine } from "../../providers/machine.ts";
import type { ClusterState, ListedNode } from "../../state/cluster-state.ts";
import { etcdFaults } from "../../state/etcd-faults.ts";
import { silence } from "../../state/observed.ts";
import { observeVolumes, volumesOn } from "./volumes.ts";

const startMachine = inCluster<{ machine: Machine; clusterUid: string }>(
  "start-machine",
  ({ machine, clusterUid }, { machines }) => machines.start(machine, clusterUid),
);

const firstSteps = new Set(["create-network", "update-balancer", "start-machine", "create-namespace"]);

/** Nothing can be locked on a machine that does not run yet, or in a namespace that does not exist. */
export const needsLockUnlessStarting: Workflow["needsLock"] = (_, stage) =>
  stage.some(({ kind }) => !firstSteps.has(kind));

/** A failed machine's disk goes with it. So it is replaced only while the cluster is known to run without it. */
const isLeftAlone = ({ machine }: ListedNode, { api, etcd }: ClusterState): boolean =>
  machine.state === "failed" && !(api && etcd && hasQuorum(etcd) && etcdFaults(etcd).length === 0);

const reasons = { absent: "its machine does not exist yet", stopped: "its machine is stopped", running: undefined };

/** `newUid` is the cluster's, should this run turn out to create it. */
export const machines = (newUid: string): Resource => ({
  name: "machine",
  observe: observeVolumes,
  diff(state) {
    const start = (node: ListedNode): Change[] => {
      const { machine } = node;
      const input = { machine, clusterUid: state.uid ?? newUid };
      if (machine.state === "failed") {
        const [reason, volumes] = [`${machine.due}; replaces it`, volumesOn(node, state)];
        const description = { reason, removes: true, large: volumes.length > 0, destroys: ["its disk", ...volumes] };
        return isLeftAlone(node, state) ? [] : [startMachine(node, input, description)];
      }
      const reason = machine.due ?? reasons[machine.state];
      return reason === undefined ? [] : [startMachine(node, input, { reason })];
    };
    const silent = state.listed.filter((node) => node.failure ?? isLeftAlone(node, state));
    return {
      changes: state.listed.flatMap(start),
      problems: state.listed.flatMap(({ machine: { obstacle } }) =>
        obstacle === undefined ? [] : { message: obstacle },
      ),
      unreachable: state.unfounded ? [] : silent.map(silence),
      // A stopped machine may hold anything.
      planRestOnce: state.listed.some(({ machine }) => machine.state === "stopped") ? "every machine runs" : undefined,
    };
  },
});
