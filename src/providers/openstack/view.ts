import type { Cluster } from "../../spec/cluster.ts";
import type { Machine } from "../machine.ts";
import { readBalancer, type BalancerView } from "./balancer.ts";
import type { Catalog } from "./boot.ts";
import type { Cloud } from "./cloud.ts";
import { describeMachines } from "./describe.ts";
import { layoutOf } from "./layout.ts";
import { partsOf } from "./parts.ts";
import { survey } from "./survey.ts";
import { cloudPools } from "./work.ts";

/** What a project holds of a cluster at one moment, and what follows from that. */
export interface View extends BalancerView {
  readonly machines: readonly Machine[];
}

export async function readView(cloud: Cloud, catalog: Catalog, cluster: Cluster): Promise<View> {
  const found = await survey(cloud, cluster);
  const drifts = await Promise.all(
    found.servers.map(async ({ tag }) => {
      const [{ server }, pool] = [partsOf(found, tag.part), cloudPools(cluster).find(({ name }) => name === tag.pool)];
      return [tag.part, server && pool && (await catalog.drift(server, pool.openstack))] as const;
    }),
  );
  const layout = layoutOf(cluster, found, new Map(drifts));
  const [balancer, machines] = [await readBalancer(cloud, found), describeMachines(cluster, found, layout)];
  return { found, layout, balancer, machines };
}
