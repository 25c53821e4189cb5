import { setTimeout as sleep } from "node:timers/promises";
import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { attempt, lines, run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { components, componentsButEtcd, kubeadmPaths, manifestPath, type ComponentName } from "../kubeadm/paths.ts";
import type { Timeout } from "../wait.ts";
import { awaitExit, awaitHealthy, processIds } from "./components.ts";
import { noteNewerEtcd, refuseOlderEtcd } from "./etcd-version.ts";
import { nodePaths } from "./paths.ts";
import clearedScript from "./scripts/await-pods-cleared.sh";
import compareText from "./scripts/compare-manifests.sh";
import installText from "./scripts/install-manifests.sh";
import previewText from "./scripts/preview-manifests.sh";
import stageText from "./scripts/stage-manifests.sh";
import writeManifestsFunction from "./scripts/write-manifests.sh";

export const stagedManifests = `${nodePaths.runtime}/manifests`;
export const stagedManifestPath = (name: ComponentName): string => `${stagedManifests}/${name}.yaml`;

const stageScript = shell(
  stageText,
  { staged_dir: stagedManifests, manifests_dir: kubeadmPaths.manifests, kubeadm_config: nodePaths.kubeadmConfig },
  writeManifestsFunction,
);

export async function stageManifests(host: Host): Promise<void> {
  await run(host, ["unshare", "--mount", ...script(stageScript)]);
}

const printScript = `
for name in ${components.join(" ")}; do cat "${kubeadmPaths.manifests}/$name.yaml" 2>/dev/null || true; printf '\\0'; done`;

const previewScript = shell(previewText, { manifests_dir: kubeadmPaths.manifests }, writeManifestsFunction);

/** By component. One that is missing is empty. */
export type Manifests = Readonly<Record<ComponentName, string>>;

function manifestsIn(output: string): Manifests {
  const texts = output.split("\0");
  return Object.fromEntries(components.map((name, index) => [name, texts[index] ?? ""])) as Manifests;
}

export const readManifests = (host: Host): Promise<Manifests> => run(host, script(printScript)).then(manifestsIn);

/** What kubeadm would write from this file of its own. Nothing on the host changes. */
export function previewManifests(host: Host, kubeadmFile: string): Promise<Manifests> {
  return run(host, ["unshare", "--mount", ...script(previewScript + printScript)], { input: kubeadmFile }).then(
    manifestsIn,
  );
}

const compareScript = shell(compareText, { manifests_dir: kubeadmPaths.manifests });

/** Those of `candidates` whose manifests in `folder` differ from the ones in use. */
export async function differingComponents(
  host: Host,
  folder: string,
  candidates: readonly ComponentName[],
): Promise<ComponentName[]> {
  const differing = lines(await run(host, script(compareScript, folder, ...candidates)));
  return candidates.filter((name) => differing.includes(name));
}

/** A pod's folder may go first: the kubelet is done with the pod only after its next look at the runtime, once a second. */
const forgettingMs = 1500;

/** `force` is for a control plane that is past serving, such as one with no etcd, which would be slow to give up. */
export async function stopStaticPods(
  host: Host,
  names: readonly ComponentName[],
  timeout: Timeout,
  { force = false } = {},
): Promise<void> {
  const pids = await processIds(host, names);
  await run(host, exclusively(["rm", "-f", ...names.map(manifestPath)]));
  if (force) await attempt(host, ["kill", "-KILL", ...pids]);
  await awaitExit(host, pids, timeout);
}

const installScript = shell(installText, { manifests_dir: kubeadmPaths.manifests });

export async function startStaticPods(
  host: Host,
  names: readonly ComponentName[],
  folder: string,
  timeout: Timeout,
): Promise<void> {
  await run(host, script(clearedScript, ...names));
  await run(host, exclusively(script(installScript, folder, ...names)));
  await awaitHealthy(host, names, timeout);
}

/**
 * Replaces static pods with the manifests in `folder`. An API server talks only to the etcd beside it, so it leaves the
 * balancers before that stops, and comes back after: no request finds it without its store. `meanwhile` runs
 * while none of them does.
 */
export async function replaceStaticPods(
  host: Host,
  names: readonly ComponentName[],
  folder: string,
  timeout: Timeout,
  meanwhile?: () => Promise<void>,
): Promise<void> {
  const withEtcd = names.includes("etcd");
  const clients = componentsButEtcd.filter((name) => names.includes(name) || (withEtcd && name === "kube-apiserver"));
  const groups = [withEtcd ? (["etcd"] as const) : [], clients].filter((group) => group.length > 0);
  if (withEtcd) await refuseOlderEtcd(host, folder);
  for (const group of groups.toReversed()) await stopStaticPods(host, group, timeout);
  if (withEtcd) await noteNewerEtcd(host, folder);
  if (meanwhile) await run(host, script(clearedScript, ...names)).then(meanwhile);
  else if (groups.length > 0) await sleep(forgettingMs, undefined, { signal: timeout.signal });
  for (const group of groups) await startStaticPods(host, group, folder, timeout);
}
