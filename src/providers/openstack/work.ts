import type { Cluster, OpenStackPool, Pool } from "../../spec/cluster.ts";
import type { Cloud } from "./cloud.ts";
import { ownerTagText } from "./tags.ts";

/** What each change to a project works with. */
export interface Work {
  readonly cloud: Cloud;
  readonly cluster: Cluster;
  /** Empty where nothing is made. */
  readonly uid: string;
  readonly signal: AbortSignal;
}

export const ownerTagFor = ({ cluster, uid }: Work, part: string, pool = ""): string =>
  ownerTagText({ cluster: cluster.name, uid, part, pool });

/** For a server, a volume or a balancer. */
export const waiting = { seconds: 900, intervalMs: 1000 };

export type CloudPool = Pool & { readonly openstack: OpenStackPool };

export const cloudPools = ({ pools }: Cluster): CloudPool[] =>
  pools.filter((pool): pool is CloudPool => pool.openstack !== undefined);

export const cloudControlPlanes = (cluster: Cluster): CloudPool | undefined =>
  cloudPools(cluster).find(({ role }) => role === "control-plane");

/** Whether something in the cluster signs in to the cloud. */
export const hasCloudAddons = ({ openstack }: Cluster): boolean =>
  (openstack.cloudController ?? openstack.cinder) !== undefined;

/** Without this, the last server takes the network and the security groups with it. */
export const needsProject = (cluster: Cluster): boolean =>
  hasCloudAddons(cluster) || cloudPools(cluster).some(({ openstack }) => openstack.count > 0);
