// Removes what a cluster has in a project, in the order that leaves nothing in use.
import pLimit from "p-limit";
import { allFinished } from "../../wait.ts";
import { deleteBalancer, removeBalancer } from "./balancer.ts";
import type { Cloud } from "./cloud.ts";
import { isCloudError } from "./exchange.ts";
import { removeNetwork } from "./network.ts";
import type { LoadBalancer } from "./resources.ts";
import { deleteServer } from "./servers.ts";
import { everythingIn, listBalancers, survey, type Survey } from "./survey.ts";
import { clusterIdOf, parts, partsNamed, type OwnerTag } from "./tags.ts";
import type { Work } from "./work.ts";

export async function eachOf<T>(resources: readonly T[], remove: (resource: T) => Promise<void>): Promise<void> {
  const limit = pLimit(16);
  await allFinished(resources.map((resource) => limit(remove, resource)));
}

/** A port goes after its server, since it is how a server that a listing missed is found. */
export async function removeParts(work: Work, found: Survey, isChosen: (tag: OwnerTag) => boolean): Promise<void> {
  const { cloud } = work;
  const chosen = <T extends { readonly tag: OwnerTag }>(all: readonly T[]): T[] =>
    all.filter(({ tag }) => isChosen(tag));
  await eachOf(chosen(found.servers), (server) => deleteServer(work, server));
  await eachOf(chosen(found.floatingIps), ({ id }) => cloud.delete("network", `floatingips/${id}`));
  await eachOf(chosen(found.ports), ({ id }) => cloud.delete("network", `ports/${id}`));
  await eachOf(chosen(found.serverGroups), ({ id }) => cloud.delete("compute", `os-server-groups/${id}`));
  await eachOf(chosen(found.securityGroups), ({ id }) => cloud.delete("network", `security-groups/${id}`));
}

export const clusterIdsIn = (found: Survey): string[] => [
  ...new Set(everythingIn(found).map(({ tag }) => clusterIdOf(tag))),
];

/** The cloud controller names each `kube_service_CLUSTER_NAMESPACE_NAME`, and none of those has an underscore. */
export async function serviceBalancers(cloud: Cloud, found: Survey): Promise<LoadBalancer[]> {
  if (partsNamed(found.openings, parts.services).length === 0 || !(await cloud.offers("load-balancer"))) return [];
  const all = await listBalancers(cloud).catch((error: unknown) => {
    // The controller had no more rights than this user.
    if (isCloudError(error, 403)) return [];
    throw error;
  });
  return all.filter(({ name }) => clusterIdsIn(found).some((id) => name.startsWith(`kube_service_${id}_`)));
}

/** A floating IP that a Service only names is the user's, and stays. */
async function removeServiceBalancers(work: Work, found: Survey): Promise<void> {
  const madeFor = (description: string): boolean =>
    description.startsWith("Floating IP for Kubernetes external service ") &&
    clusterIdsIn(found).some((id) => description.endsWith(` from cluster ${id}`));
  await eachOf(await serviceBalancers(work.cloud, found), async (balancer) => {
    for (const { id, port_id, description } of found.all.floatingIps)
      if (port_id === balancer.vip_port_id && madeFor(description ?? ""))
        await work.cloud.delete("network", `floatingips/${id}`);
    await deleteBalancer(work, balancer);
  });
}

/** All that is left once the machines are gone. */
export async function clearProject(work: Work, found: Survey): Promise<void> {
  await removeServiceBalancers(work, found);
  await removeBalancer(work, found);
  await removeParts(work, found, () => true);
  if (found.networks.length + found.routers.length > 0)
    await removeNetwork(work, await survey(work.cloud, work.cluster));
}
