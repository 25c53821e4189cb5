// What a cluster's servers need in their project: a network before them, and the API's balancer beside them.
import { inCluster, type Change, type ChangeKind, type Named } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Resource, Resources } from "../../engine/resource.ts";
import { balancerDrift, hasBalancerParts, removeBalancer } from "../../providers/openstack/balancer.ts";
import { CloudError } from "../../providers/openstack/exchange.ts";
import { networkDrift, provideNetwork } from "../../providers/openstack/network.ts";
import type { Project } from "../../providers/openstack/project.ts";
import { needsProject } from "../../providers/openstack/work.ts";
import type { OwnNetwork } from "../../spec/openstack/settings.ts";
import { asProblem, type Problem } from "../../state/problem.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    readonly project?: ProjectState;
  }
}

/** Each text says why that part is due. */
interface ProjectState {
  readonly obstacle?: Problem | undefined;
  readonly network?: string | undefined;
  readonly balancer?: string | undefined;
  readonly hasUnwantedBalancer?: boolean;
}

export function inProject<Input = undefined>(
  kind: string,
  execute: (project: Project, input: Input, context: ChangeContext) => Promise<unknown>,
): ChangeKind<Input, Named | undefined> {
  return inCluster(kind, async (input: Input, context) => {
    if (!context.project) throw new Error("no pool is in OpenStack");
    await execute(context.project, input, context);
  });
}

const createNetwork = inProject<{ uid: string; network: OwnNetwork }>("create-network", (project, { uid, network }) =>
  project.provide(uid, (work, found) => provideNetwork(work, network, found)),
);
const updateBalancer = inProject<string>("update-balancer", (project, uid) => project.provideBalancer(uid));
const deleteBalancer = inProject("delete-balancer", (project) => project.remove(removeBalancer));

async function observeProject(project: Project, replacing: boolean): Promise<ProjectState> {
  const [{ cluster }, view] = [project, await project.view()];
  const [{ network }, octavia] = [cluster.openstack, cluster.api.loadBalancer?.octavia];
  try {
    await project.check(replacing);
    return {
      network: network && needsProject(cluster) ? networkDrift(network, view.found) : undefined,
      balancer: octavia && balancerDrift(cluster, view),
      hasUnwantedBalancer: !octavia && hasBalancerParts(view.found),
    };
  } catch (error) {
    // A cloud that does not answer has refused nothing.
    if (error instanceof CloudError && error.status === undefined) throw error;
    return { obstacle: asProblem(error) };
  }
}

/** `replacing` says whether the workflow goes on to replace outdated servers, for which there must then be room. */
export function withProject(machines: Resource, newUid: string, replacing = false): Resources {
  const networks: Resource = {
    name: "cloud",
    observe: async (_, { project }) => (project ? { project: await observeProject(project, replacing) } : {}),
    diff({ project, cluster: { openstack }, uid = newUid }) {
      const [{ obstacle, network: reason } = {}, { network }] = [project, openstack];
      return {
        problems: obstacle ? [obstacle] : [],
        changes: reason && network ? [createNetwork(undefined, { uid, network }, { reason })] : [],
      };
    },
  };
  const balancers: Resource = {
    name: "cloud",
    diff({ project, uid = newUid }) {
      const changes: Change[] = project?.balancer ? [updateBalancer(undefined, uid, { reason: project.balancer })] : [];
      const reason = "the file no longer asks for the API's balancer";
      const loss = { reason, removes: true, destroys: ["the address that kubeconfigs dial"] };
      return { changes: project?.hasUnwantedBalancer ? [deleteBalancer(undefined, undefined, loss)] : changes };
    },
  };
  return [networks, [machines, balancers]];
}
