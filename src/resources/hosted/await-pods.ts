import { lastLines } from "../../clients/host/run.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import { KeeladmError } from "../../errors.ts";
import { redact } from "../../redact.ts";
import { pathIn, type Part } from "../../state/hosted/place.ts";
import { listHostedPods, type HostedPod } from "../../state/hosted/pods.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";

/** An API server prints its audit log too, which says what its users do. */
export const withoutAuditEvents = (log: string): string => log.replace(/^\{"kind":"Event".*\n?/gm, "");

export async function lastWords(hosting: HostingCluster, pod: string, container: string): Promise<string[]> {
  const log = await hosting.log(pod, container, { lines: 200 }).catch(() => "");
  return lastLines(redact(withoutAuditEvents(log)), 5).map((line) => line.slice(0, 500));
}

export const deletePod = ({ api, place }: HostingCluster, name: string): Promise<void> =>
  api.delete(pathIn(place, "Pod", name));

export const describeUnready = ({ name, notReady }: HostedPod): string | undefined =>
  notReady && `${name}: ${notReady}`;

export interface PodWait extends Timeout {
  readonly what: string;
  readonly obstacle: (pods: readonly HostedPod[]) => string | undefined | Promise<string | undefined>;
  /** The wait ends at once if one of these keeps crashing. By default, any. */
  readonly isAwaited?: (pod: HostedPod) => boolean;
}

/** A pod that is crashing already is started anew first: what it lacked may be there by now, and its next try minutes away. */
export async function awaitPods(hosting: HostingCluster, part: Part, wait: PodWait): Promise<void> {
  const list = (): Promise<HostedPod[]> => listHostedPods(hosting.api, hosting.place, part);
  const crashingAmong = (pods: readonly HostedPod[]): HostedPod[] =>
    pods.filter((pod) => pod.crashing && !pod.isLeaving && (wait.isAwaited?.(pod) ?? true));
  let isFirst = true;
  const obstacle = async (): Promise<string | undefined> => {
    const pods = await list();
    const crashing = crashingAmong(pods);
    if (isFirst) for (const { name } of crashing) await deletePod(hosting, name);
    else if (crashing[0]) {
      const { name, crashing: container = "" } = crashing[0];
      throw new KeeladmError(
        [`${container} keeps crashing in the pod ${name}:`, ...(await lastWords(hosting, name, container))].join("\n"),
      );
    }
    isFirst = false;
    return wait.obstacle(pods);
  };
  // The hosting cluster has other work, and on a small one each listing takes the processor from the pods that are awaited.
  await waitUntilClear(obstacle, { ...wait, intervalMs: 500 });
}

/** A Deployment that can make no pod, for a quota or a policy, says why only in its own status. */
export async function whyNoPod({ api, place }: HostingCluster, deployment: string): Promise<string> {
  type Status = { status?: { conditions?: { type: string; message: string }[] } };
  const { status } = (await api.get<Status>(pathIn(place, "Deployment", deployment))) ?? {};
  return status?.conditions?.find(({ type }) => type === "ReplicaFailure")?.message ?? "a pod has yet to be made";
}
