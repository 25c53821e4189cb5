import { unlessNotFound } from "../../clients/http.ts";
import { inHosting } from "../../engine/change.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { nameIn, pathIn, type Part } from "../../state/hosted/place.ts";
import { listHostedPods } from "../../state/hosted/pods.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";
import { hostedResource } from "./hosted-state.ts";
import { upkeepName } from "./objects/upkeep.ts";
import { replicasOf } from "./objects/wanted.ts";

/** etcd goes last, since an API server without it is slow to give up. The volumes and the keys stay. */
export async function stopPods({ api, place }: HostingCluster, timeout: Timeout): Promise<void> {
  const stop = async (kind: "Deployment" | "StatefulSet", ...parts: Part[]): Promise<void> => {
    for (const part of parts)
      await api.patch(pathIn(place, kind, nameIn(place, part)), { spec: { replicas: 0 } }).catch(unlessNotFound);
    const left = async (): Promise<string | undefined> =>
      (await listHostedPods(api, place)).find(({ part, phase }) => parts.includes(part) && phase !== "Failed")?.name;
    await waitUntilClear(left, { ...timeout, what: "the control plane's pods to stop" });
  };
  await api.patch(pathIn(place, "CronJob", upkeepName(place)), { spec: { suspend: true } }).catch(unlessNotFound);
  await stop("Deployment", "controllers", "api");
  await stop("StatefulSet", "etcd");
}

const stopControlPlane = inHosting("stop-control-plane", (hosting, _, { timeout }) => stopPods(hosting, timeout));

/** With 0 replicas, this is all that `apply` does. */
export const stoppedControlPlane: Resource = hostedResource("control-plane", ({ hosted, hosting }) => {
  if (hosted.replicas > 0) return {};
  const runs =
    hosting.objects.some((object) => replicasOf(object) > 0) ||
    hosting.pods.some(({ part, runs: isRunning }) => part !== "upkeep" && isRunning);
  const reason = "the file asks for 0 replicas; the API goes away, and its data and the workers' pods stay";
  return {
    changes: runs ? [stopControlPlane(undefined, undefined, { reason, removes: true })] : [],
    planRestOnce: "the file asks for replicas again",
  };
});
