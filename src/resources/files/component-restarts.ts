// A file's `restart` may name a component of the control plane, which is a static pod and no unit.
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { components, kubeadmPaths, type ComponentName } from "../../kubeadm/paths.ts";
import { healthChecks } from "../../node/components.ts";
import { nodePaths } from "../../node/paths.ts";
import { replaceStaticPods } from "../../node/static-pods.ts";
import { hasJoined, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Timeout } from "../../wait.ts";
import keepText from "./keep-manifests.sh";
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

const keptManifests = `${nodePaths.state}/restarting`;
const keepScript = shell(keepText, { manifests_dir: kubeadmPaths.manifests, kept_dir: keptManifests });

/** As new pods. The kubelet would keep a killed one waiting, for minutes if a bad file has made it fail before. */
export async function restartStaticPods(host: Host, names: readonly ComponentName[], timeout: Timeout): Promise<void> {
  if (names.length === 0) return;
  const kept = lines(await run(host, exclusively(script(keepScript, ...names))));
  await replaceStaticPods(
    host,
    names.filter((name) => kept.includes(name)),
    keptManifests,
    timeout,
  );
  await run(host, exclusively(["rm", "-rf", keptManifests]));
}
