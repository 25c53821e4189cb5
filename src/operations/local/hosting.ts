// One cluster on this machine as the host of another's control plane.
import { existsSync } from "node:fs";
import { observeHosts } from "../../engine/observe.ts";
import { reconcile } from "../../engine/reconcile.ts";
import { RefusedError } from "../../errors.ts";
import { keeladmHome } from "../../home.ts";
import { minorOf, patchOnTheWay } from "../../kubeadm/versions.ts";
import { LocalHosts } from "../../providers/local/local-hosts.ts";
import { localClusterNames } from "../../providers/local/state.ts";
import { stockedVolumes } from "../../resources/hosted/local/volumes.ts";
import { hostingWorkflow, imagesProbe } from "../../resources/hosted/local/workflow.ts";
import { deletedControlPlane, deletedNamespace } from "../../resources/hosted/teardown.ts";
import { clusterAt } from "../../resources/upgrade/route.ts";
import type { Cluster } from "../../spec/cluster.ts";
import type { ApplyResult, ChangeOptions } from "../results.ts";
import { runWorkflow } from "../run-workflow.ts";
import { inSession } from "../session.ts";
import { hostingNameOf, loadLocalCluster, localFileOf } from "./clusters.ts";

const loadIfMade = async (name: string | undefined): Promise<Cluster | undefined> =>
  name !== undefined && existsSync(localFileOf(name)) ? loadLocalCluster(name) : undefined;

/** Gives the hosting cluster the images, the volumes and the gateway that it lacks. `undefined` if `tenant` is not hosted. */
export async function prepareHosting(tenant: Cluster, options: ChangeOptions): Promise<ApplyResult | undefined> {
  const [hosting, before] = [await loadIfMade(hostingNameOf(tenant)), await loadIfMade(tenant.name)];
  if (!hosting) return undefined;
  const [from, to] = [minorOf((before ?? tenant).kubernetes.version), minorOf(tenant.kubernetes.version)];
  const between = Array.from({ length: Math.max(0, to - from - 1) }, (_, index) =>
    clusterAt(tenant, patchOnTheWay(from + index + 1, tenant.artifacts.from === "packages")),
  );
  return runWorkflow(hosting, hostingWorkflow([...between, tenant]), options, [imagesProbe]);
}

/** Takes a hosted cluster's control plane out of its hosting cluster, and refuses to remove one that hosts others. It reads no host of either. */
export async function leaveHosting(name: string, signal: AbortSignal): Promise<void> {
  // A file that cannot be read must not keep its cluster from being removed.
  const load = (each: string | undefined): Promise<Cluster | undefined> => loadIfMade(each).catch(() => undefined);
  const all = await Promise.all((await localClusterNames(keeladmHome())).map(load));
  const tenants = all.flatMap((cluster) => (cluster && hostingNameOf(cluster) === name ? cluster.name : []));
  if (tenants.length > 0)
    throw new RefusedError(`${name} holds the control planes of ${tenants.join(", ")}`, {
      hint: "Remove those first, each with `keeladm down --name NAME`.",
    });

  const tenant = await load(name);
  const hosting = tenant && (await load(hostingNameOf(tenant)));
  if (!tenant || !hosting) return;
  const hosts = await new LocalHosts(keeladmHome(), hosting.name, signal).list();
  // One that does not run keeps the pods' objects, and a later `up` of this name finds them.
  if (!hosts.every(({ running }) => running)) return;
  const withoutWorkers = { ...tenant, pools: tenant.pools.filter(({ hosted }) => hosted) };
  await inSession(withoutWorkers, { signal }, async (session) => {
    await session.controlPlane.lock.acquire([]);
    await reconcile(
      session.driver(observeHosts),
      { resources: [deletedControlPlane, deletedNamespace] },
      { confirm: () => true },
    );
  });
  await runWorkflow(hosting, { resources: [stockedVolumes] }, { signal });
}
