import { setTimeout as sleep } from "node:timers/promises";
import { script, type Host } from "../clients/host/host.ts";
import { exclusively } from "../clients/host/lock.ts";
import { attempt, lines, run } from "../clients/host/run.ts";
import { components, componentsButEtcd, kubeadmPaths, manifestPath, type ComponentName } from "../kubeadm/paths.ts";
import type { Timeout } from "../wait.ts";
import { awaitExit, awaitHealthy, processIds } from "./components.ts";
import { noteNewerEtcd, refuseOlderEtcd } from "./etcd-version.ts";
import { nodePaths } from "./paths.ts";

export const stagedManifests = `${nodePaths.runtime}/manifests`;

const writeManifests = (config: string): string => `
kubeadm init phase etcd local --config ${config} >&2
kubeadm init phase control-plane all --config ${config} >&2`;

// kubeadm writes straight into the kubelet's folder, so it is shown another one in its place.
const stageScript = `
rm -rf ${stagedManifests} && mkdir -p ${stagedManifests} ${kubeadmPaths.manifests}
mount --bind ${stagedManifests} ${kubeadmPaths.manifests}
${writeManifests(nodePaths.kubeadmConfig)}`;

export async function stageManifests(host: Host): Promise<void> {
  await run(host, ["unshare", "--mount", ...script(stageScript)]);
}

const printScript = `
for name in ${components.join(" ")}; do cat "${kubeadmPaths.manifests}/$name.yaml" 2>/dev/null || true; printf '\\0'; done`;

const previewScript = `
mount -t tmpfs tmpfs ${kubeadmPaths.manifests}
cat >${kubeadmPaths.manifests}/config
${writeManifests(`${kubeadmPaths.manifests}/config`)}${printScript}`;

/** By component. One that is missing is empty. */
export type Manifests = Readonly<Record<ComponentName, string>>;

function manifestsIn(output: string): Manifests {
  const texts = output.split("\0");
  return Object.fromEntries(components.map((name, index) => [name, texts[index] ?? ""])) as Manifests;
}

export const readManifests = (host: Host): Promise<Manifests> => run(host, script(printScript)).then(manifestsIn);

/** What kubeadm would write from this file of its own. Nothing on the host changes. */
export function previewManifests(host: Host, kubeadmFile: string): Promise<Manifests> {
  return run(host, ["unshare", "--mount", ...script(previewScript)], { input: kubeadmFile }).then(manifestsIn);
}

// The initial-cluster flags matter only to a member that has no data yet, and are no reason to restart one.
const compareScript = `
from=$1 && shift
essence() { grep -sv -- '- --initial-cluster' "$1" || true; }
for name; do
  [[ ! -e $from/$name.yaml || $(essence "$from/$name.yaml") == "$(essence "${kubeadmPaths.manifests}/$name.yaml")" ]] || echo "$name"
done`;

/** Those of `candidates` whose manifests in `folder` differ from the ones in use. */
export async function differingComponents(
  host: Host,
  folder: string,
  candidates: readonly ComponentName[],
): Promise<ComponentName[]> {
  const differing = lines(await run(host, script(compareScript, folder, ...candidates)));
  return candidates.filter((name) => differing.includes(name));
}

// A static pod that arrives before the kubelet has cleared away its predecessor is put off for ten seconds or more.
const clearedScript = `
shopt -s nullglob
for name; do
  while pods=(/var/lib/kubelet/pods/${"?".repeat(32)}/containers/"$name"/) && ((\${#pods[@]} && SECONDS < 10)); do sleep 0.2; done
done`;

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

// The kubelet ignores names that start with a dot, so it never reads half a file.
const installScript = `
from=$1 && shift
for name; do
  install -m 600 "$from/$name.yaml" "${kubeadmPaths.manifests}/.$name"
  sync "${kubeadmPaths.manifests}/.$name"
  mv "${kubeadmPaths.manifests}/.$name" "${kubeadmPaths.manifests}/$name.yaml"
done`;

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
