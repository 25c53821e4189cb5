import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { components, componentsButEtcd, type ComponentName } from "../kubeadm/paths.ts";
import type { Timeout } from "../wait.ts";
import { saveBaseline } from "./baseline.ts";
import { awaitHealthy } from "./components.ts";
import {
  replaceStaticPods,
  stagedManifestPath,
  stagedManifests,
  stageManifests,
  startStaticPods,
} from "./static-pods.ts";
import { beginChange, endChange, previousManifests } from "./undo.ts";

/**
 * Restarts components with the manifests that they have. Their pods are made anew, since the kubelet takes a process that
 * ends for a crash, and after a few of those makes it wait for minutes.
 */
export async function restartStaticPods(host: Host, names: readonly ComponentName[], timeout: Timeout): Promise<void> {
  await beginChange(host, "restart");
  await replaceStaticPods(host, names, previousManifests, timeout);
  await endChange(host);
}

/** Has kubeadm write one component's manifest from the host's own settings, and restarts it. The others keep theirs. */
export async function rewriteStaticPod(host: Host, name: ComponentName, timeout: Timeout): Promise<void> {
  await stageManifests(host);
  await beginChange(host, "restart");
  const others = components.filter((each) => each !== name).map((each) => `${previousManifests}/${each}.yaml`);
  await run(host, ["cp", ...others, stagedManifests]);
  await replaceStaticPods(host, [name], stagedManifests, timeout);
  await saveBaseline(host, [stagedManifestPath(name)]);
  await endChange(host);
}

/** After one of those was cut short. `present` are the manifests that the host still has. */
export async function finishRestart(host: Host, present: readonly string[], timeout: Timeout): Promise<void> {
  const missing = components.filter((name) => !present.includes(name));
  if (missing.includes("etcd")) await startStaticPods(host, ["etcd"], previousManifests, timeout);
  const clients = componentsButEtcd.filter((name) => missing.includes(name));
  await startStaticPods(host, clients, previousManifests, timeout);
  await awaitHealthy(host, components, timeout);
  await endChange(host);
}
