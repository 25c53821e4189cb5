import { script } from "../../clients/host/host.ts";
import { attempt, lines } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import type { Resource } from "../../engine/resource.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { isReached } from "../../state/cluster-state.ts";
import { allFinished } from "../../wait.ts";
import timeText from "./time-disk.sh";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** How long a write takes to reach the disk, in milliseconds, on each control plane that was new in this run. */
    readonly syncTimes?: ReadonlyMap<string, number>;
  }
}

const [rounds, writes] = [5, 4];
/** What etcd's makers ask of the slowest write in a hundred. */
const mostMs = 10;

const timeScript = shell(timeText, { etcd_data: kubeadmPaths.etcdData, rounds, writes });

/** By the median round, so that a disk which is busy for a moment is not taken for a slow one. */
export function syncTimeIn(output: string): number {
  const seconds = lines(output)
    .map(Number)
    .sort((a, b) => a - b);
  return ((seconds[Math.floor(seconds.length / 2)] ?? 0) * 1000) / writes;
}

/** Each new control plane is timed once in a run, before keeladm gives its disk other work. */
export function etcdDisks(): Resource {
  const syncTimes = new Map<string, number>();
  return {
    name: "machine",
    async observe({ controlPlanes }, { hostOf }) {
      const untimed = controlPlanes.filter(
        (node) => isReached(node) && node.membership === "empty" && !syncTimes.has(node.name),
      );
      const time = async (name: string): Promise<void> => {
        syncTimes.set(name, syncTimeIn((await attempt(await hostOf(name), script(timeScript))).stdout));
      };
      await allFinished(untimed.map(({ name }) => time(name)));
      return { syncTimes };
    },
    diff: (state) => ({
      warnings: [...(state.syncTimes ?? [])]
        .filter(([, ms]) => ms > mostMs)
        .map(
          ([name, ms]) =>
            `${name}: its disk takes ${Math.round(ms)} ms to store a write, and etcd needs under ${mostMs} ms; ` +
            `put ${kubeadmPaths.etcdData} on an SSD, or expect timeouts and changes of leader`,
        ),
    }),
  };
}
