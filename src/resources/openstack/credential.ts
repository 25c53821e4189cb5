// The application credential of the cloud controller and the CSI driver.
import type { Resource } from "../../engine/resource.ts";
import {
  cloudConfigFiles,
  issueCredential,
  listCredentials,
  mayIssue,
  revokeCredentials,
  servicesOpening,
  works,
  type Credential,
} from "../../providers/openstack/credential.ts";
import type { Project } from "../../providers/openstack/project.ts";
import { isOpen, provideOpening } from "../../providers/openstack/security-groups.ts";
import { hasCloudAddons } from "../../providers/openstack/work.ts";
import type { Problem } from "../../state/problem.ts";
import { deleteCloudConfig, readCloudConfig, writeCloudConfig, type CloudConfig } from "./cloud-config.ts";
import { inProject } from "./project.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    readonly cloudAccess?: CloudAccess | undefined;
    /** Read only when pruning. */
    readonly unneededCloudAccess?: Revocation | undefined;
  }
}

/** Set if something is due. */
interface CloudAccess {
  readonly reason: string;
  /** The one that the cluster has, if that still works. */
  readonly kept: Credential | undefined;
  readonly restarts: boolean;
  readonly obstacle?: Problem | undefined;
}

const provideAccess = inProject<{ uid: string; kept: Credential | undefined }>(
  "update-cloud-credential",
  async (project, { uid, kept }, { controlPlane }) => {
    const [api, work] = [await controlPlane.api(), await project.work(uid)];
    const { cloud, cluster } = work;
    const found = await project.provide(uid, async (_, before) =>
      cluster.openstack.cloudController ? provideOpening(work, servicesOpening(cluster, before), before) : false,
    );
    const credential = kept ?? (await issueCredential(work));
    const files = cloudConfigFiles(cloud.settings, cluster, found, credential);
    if (!(await readCloudConfig(api))?.serves(files)) await writeCloudConfig(api, credential, files);
    // Keystone shows a secret only once, so a run that was killed has left a credential that nobody has.
    if (await mayIssue(cloud)) await revokeCredentials(work, credential.id);
  },
);

const restrictedLogin: Problem = {
  message: "the cloud controller and Cinder need a credential of their own, which a restricted one cannot make",
  hint: "Sign in with a password or a token for this run, or with an application credential made with --unrestricted.",
};

async function observeAccess(project: Project, config: CloudConfig | undefined): Promise<CloudAccess | undefined> {
  const [work, { found }] = [await project.work(), await project.view()];
  const { cloud, cluster } = work;
  const kept = config?.credential && (await works(work, config.credential)) ? config.credential : undefined;
  const isAllowed = await mayIssue(cloud);
  if (!kept) {
    const reason = `the cluster has no credential ${config ? "that works in this project" : "for its cloud yet"}`;
    return { reason, kept, restarts: false, obstacle: isAllowed ? undefined : restrictedLogin };
  }
  if (!config?.serves(cloudConfigFiles(cloud.settings, cluster, found, kept)))
    return { reason: "the cluster's cloud.conf is out of date", kept, restarts: true };
  if (cluster.openstack.cloudController && !isOpen(servicesOpening(cluster, found), found))
    return { reason: "the node ports are not open to the Services' balancers", kept, restarts: false };
  const unused = isAllowed ? (await listCredentials(cloud, cluster.name)).filter(({ id }) => id !== kept.id) : [];
  return unused.length > 0
    ? { reason: "the cluster has a credential that it does not use", kept, restarts: false }
    : undefined;
}

/**
 * It comes as soon as there is an API, since a cluster that is restored into another project must not go on with the old
 * one's credential. A rescue goes on without a new one, if its login cannot make that.
 */
export function cloudCredential(isRescue: boolean): Resource {
  // A run plans anew after every stage, and this costs a login.
  let isSettled = false;
  return {
    name: "cloud",
    async observe({ cluster, api, unfounded, project: seen }, { project, controlPlane }) {
      if (!project || !hasCloudAddons(cluster) || isSettled || seen?.obstacle || !(api ?? unfounded)) return {};
      const cloudAccess = await observeAccess(project, api && (await readCloudConfig(await controlPlane.api())));
      isSettled = cloudAccess === undefined;
      return { cloudAccess };
    },
    diff({ cloudAccess, uid = "" }) {
      if (!cloudAccess) return {};
      const { reason, kept, restarts, obstacle } = cloudAccess;
      if (obstacle) return isRescue ? { warnings: [obstacle.message] } : { problems: [obstacle] };
      const description = { reason, restarts: restarts ? ["the cloud's add-ons"] : [] };
      return { changes: [provideAccess(undefined, { uid, kept }, description)] };
    },
  };
}

/** Of a cluster's credentials: whether this login can revoke any, and what to tell of those that it cannot. */
export interface Revocation {
  readonly isDue: boolean;
  readonly warnings: readonly string[];
}

export async function observeRevocation(project: Project, inUse: Credential | undefined): Promise<Revocation> {
  const work = await project.work();
  const { cloud, cluster } = work;
  const [own, isAllowed, { user }] = [
    await listCredentials(cloud, cluster.name),
    await mayIssue(cloud),
    await cloud.login(),
  ];
  const isAnothers = inUse && inUse.userId !== user.id && (await works(work, inUse));
  const beyondReach = [
    ...(isAllowed ? [] : own.map(({ id }) => ({ id, userId: user.id }))),
    ...(isAnothers ? [inUse] : []),
  ];
  return {
    isDue: isAllowed && own.length > 0,
    warnings: beyondReach.map(
      ({ id, userId }) =>
        `this login cannot revoke the cluster's credential; the user ${userId} must run \`openstack application credential delete ${id}\``,
    ),
  };
}

const withdrawAccess = inProject<Revocation>(
  "revoke-cloud-credential",
  async (project, revocation, { controlPlane, emit }) => {
    if (revocation.isDue) await revokeCredentials(await project.work());
    // Once the Secret is gone, no plan could tell.
    for (const text of revocation.warnings) emit({ type: "warning", text });
    await deleteCloudConfig(await controlPlane.api());
  },
);

/** It follows the add-ons that it was for. */
export const unneededCredential: Resource = {
  name: "cloud",
  async observe({ cluster, api }, { project, controlPlane }) {
    const config = project && api && !hasCloudAddons(cluster) && (await readCloudConfig(await controlPlane.api()));
    return config ? { unneededCloudAccess: await observeRevocation(project, config.credential) } : {};
  },
  diff({ unneededCloudAccess: revocation }) {
    if (!revocation) return {};
    const description = { reason: "nothing in the file needs the cluster's credential", removes: true };
    return { changes: [withdrawAccess(undefined, revocation, description)], warnings: revocation.warnings };
  },
};
