// What `destroy` does in a project beyond deleting the machines.
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { revokeCredentials } from "../../providers/openstack/credential.ts";
import type { Project } from "../../providers/openstack/project.ts";
import { everythingIn } from "../../providers/openstack/survey.ts";
import { clearProject, clusterIdsIn, eachOf, serviceBalancers } from "../../providers/openstack/teardown.ts";
import { dataVolumes, deleteVolume, type DataVolume } from "../../providers/openstack/volumes.ts";
import { hasCloudAddons } from "../../providers/openstack/work.ts";
import { readCloudConfig } from "./cloud-config.ts";
import { observeRevocation, type Revocation } from "./credential.ts";
import { inProject } from "./project.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    readonly revocation?: Revocation | undefined;
    readonly leftovers?: Leftovers | undefined;
  }
}

interface Leftovers {
  /** As a plan names them. */
  readonly things: readonly string[];
  readonly isEmpty: boolean;
  readonly volumes: readonly DataVolume[];
}

const reason = "the cluster is being destroyed";
const always = { reason, removes: true, large: true, once: true };

const revoke = inProject("revoke-cloud-credential", async (project) => revokeCredentials(await project.work()));

/** It comes first, so that the cloud controller makes nothing more while the rest is removed. */
export function revokedCredential(): Resource {
  // Only the running cluster knows of another user's.
  let revocation: Revocation | undefined;
  return {
    name: "cloud",
    async observe({ api, cluster }, { project, controlPlane }) {
      if (!project || revocation) return { revocation };
      const config = api && (await readCloudConfig(await controlPlane.api()).catch(unlessUnreadable));
      // With its API away, a cluster whose file asks for none may still have had one.
      if (api && !config && !hasCloudAddons(cluster)) revocation = { isDue: false, warnings: [] };
      return { revocation: (revocation ??= await observeRevocation(project, config?.credential)) };
    },
    diff: (state) => ({
      changes: state.revocation?.isDue ? [revoke(undefined, undefined, always)] : [],
      warnings: state.revocation?.warnings ?? [],
    }),
  };
}

function unlessUnreadable(error: unknown): undefined {
  if (!(error instanceof KeeladmError)) throw error;
}

const deleteVolumes = inProject<readonly DataVolume[]>("delete-volumes", async (project, volumes) => {
  const work = await project.work();
  await eachOf(volumes, ({ id }) => deleteVolume(work, id));
});

const clear = inProject("clear-project", (project) => project.remove(clearProject));

const describeVolume = ({ id, claim, sizeGiB }: DataVolume): string => `the volume ${id} of ${claim} (${sizeGiB} GiB)`;

async function observeLeftovers(project: Project, deletesVolumes: boolean): Promise<Leftovers> {
  const [{ cloud, cluster }, { found }] = [await project.work(), await project.view()];
  const mayHaveVolumes = (deletesVolumes || hasCloudAddons(cluster)) && (await cloud.offers("block-storage"));
  const balancers = [...found.balancers, ...(await serviceBalancers(cloud, found))];
  return {
    things: [
      ...balancers.map(({ name }) => `the balancer ${name}`),
      ...found.networks.map(({ name }) => `the network ${name}`),
    ],
    isEmpty: everythingIn(found).length === 0,
    volumes: mayHaveVolumes ? await dataVolumes(cloud, clusterIdsIn(found)) : [],
  };
}

/** The volumes go before the last of keeladm's own resources, whose UID is how they are known. */
export function clearedProject(deletesVolumes: boolean): Resource {
  // Those that are kept must still be named after that.
  let leftovers: Leftovers | undefined;
  return {
    name: "cloud",
    async observe(_, { project }) {
      const now = project && (await observeLeftovers(project, deletesVolumes));
      return { leftovers: (leftovers = now?.isEmpty && leftovers ? { ...leftovers, isEmpty: true } : now) };
    },
    diff(state) {
      const { things = [], volumes = [], isEmpty = true } = state.leftovers ?? {};
      const destroys = volumes.map(describeVolume);
      const changes = [
        ...(deletesVolumes && volumes.length > 0 ? [deleteVolumes(undefined, volumes, { ...always, destroys })] : []),
        clear(undefined, undefined, { ...always, destroys: things }),
      ];
      const kept = destroys.map((volume) => `${volume} is kept; \`openstack volume delete\` removes it`);
      return { changes: isEmpty ? [] : changes, warnings: deletesVolumes ? [] : kept };
    },
  };
}
