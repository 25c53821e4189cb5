import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { isLocal } from "../../providers/local/provider.ts";
import type { Role } from "../../spec/cluster.ts";
import type { ClusterState, KnownNode } from "../../state/cluster-state.ts";
import { mayReset } from "../../state/recorded-machine.ts";
import { etcdDataOn, resetHost } from "./removal.ts";

/** Only hosts with this cluster's stamp, whether they are in the file or only in its inventory. */
export function hostsToReset(state: ClusterState): KnownNode[] {
  return [
    ...state.listed.filter(({ facts, membership }) => facts?.identity && membership !== "foreign"),
    ...state.departed.filter((node) => mayReset(node, state)),
  ];
}

const reason = "the cluster is being destroyed";

/** A machine that is deleted needs no reset. */
export const resetHosts = (role: Role): Resource => ({
  name: "node",
  diff: (state) => ({
    changes: hostsToReset(state)
      .filter((node) => node.role === role && !node.machine.provider && !isLocal(state.cluster))
      .map((node) =>
        resetHost(node, undefined, { reason, removes: true, large: true, destroys: etcdDataOn(node), once: true }),
      ),
  }),
});

const deleteMachines = inCluster("delete-machines", (_, { machines }) => machines.deleteAll());

/** Those that keeladm has made, even in part. */
export const madeMachines = ({ nodes, cluster }: ClusterState): KnownNode[] =>
  nodes.filter(
    ({ machine }) => (machine.provider ?? isLocal(cluster)) && (machine.state !== "absent" || machine.providerID),
  );

/** A provider may hold networks and keys though it has no machine, so it is asked in any case. */
export const deletedMachines: Resource = {
  name: "machine",
  diff(state) {
    const destroys = madeMachines(state).map(({ name }) => `the machine ${name}`);
    const hasProvider = state.cluster.pools.some(({ local, openstack, provider }) => local ?? openstack ?? provider);
    return hasProvider
      ? {
          changes: [deleteMachines(undefined, undefined, { reason, removes: true, large: true, destroys, once: true })],
        }
      : {};
  },
};
