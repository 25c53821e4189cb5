// A file's `restart` may name a component of the control plane, which is a static pod and no unit.
import type { Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { components, type ComponentName } from "../../kubeadm/paths.ts";
import { awaitHealthy, endProcesses, healthChecks } from "../../node/components.ts";
import { hasJoined, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Timeout } from "../../wait.ts";
import type { PlacedFile } from "./placed-files.ts";

const unitNameOf = (component: ComponentName): string => `${component}.service`;

export const isComponentOn = (node: ReachedNode, unit: string): boolean =>
  isControlPlane(node) && components.some((component) => unitNameOf(component) === unit);

export interface ComponentRestarts {
  readonly names: readonly ComponentName[];
  /** An earlier try was killed, or its file keeps a component from starting. */
  readonly isResumed: boolean;
}

/**
 * A file that is withdrawn restarts none, since a flag may still name it: that flag's removal does. Nor is one restarted
 * that is down for another cause, which a later change may repair.
 */
export function componentRestarts(node: ReachedNode, written: readonly PlacedFile[]): ComponentRestarts {
  if (!isControlPlane(node) || !hasJoined(node) || node.facts.fenced) return { names: [], isResumed: false };
  const { placed, listeningPorts } = node.facts;
  const unfinished = written.filter(({ path }) =>
    placed.entries.some((entry) => entry.path === path && entry.sha256 === ""),
  );
  const namedBy = (files: readonly PlacedFile[], name: ComponentName): boolean =>
    files.some(({ restart }) => restart.includes(unitNameOf(name)));
  const due = components.filter((name) =>
    namedBy(listeningPorts.includes(healthChecks[name].port) ? written : unfinished, name),
  );
  return {
    // An API server never serves without the etcd beside it.
    names: components.filter((name) => due.includes(name) || (name === "kube-apiserver" && due.includes("etcd"))),
    isResumed: due.some((name) => namedBy(unfinished, name)),
  };
}

/** By ending their processes, so that a run which is killed leaves no manifest missing. */
export async function restartForFiles(
  host: Host,
  { names, isResumed }: ComponentRestarts,
  timeout: Timeout,
): Promise<void> {
  if (names.length === 0) return;
  // The API server leaves the balancers before its etcd stops.
  for (const group of [names.filter((name) => name !== "etcd"), names.filter((name) => name === "etcd")])
    await endProcesses(host, group, timeout);
  // The kubelet keeps a container that has failed before waiting for up to five minutes, and forgets that as it restarts.
  if (isResumed) await run(host, exclusively(["systemctl", "restart", "kubelet"]));
  await awaitHealthy(host, names, timeout);
}
