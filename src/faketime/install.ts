import type { KubeClient } from "../clients/kube/client.ts";
import { nodesPath, pathOf, type ConfigMap, type KubeObject } from "../clients/kube/objects.ts";
import { packagedRepository } from "../kubeadm/images.ts";
import { decodeRecord } from "../stored.ts";
import { waitUntilClear } from "../wait.ts";
import { defaultInitImage } from "./added-containers.ts";
import { readBuiltFile } from "./built-files.ts";
import { renewedPairs } from "./certificates.ts";
import { checkImage } from "./check-names.ts";
import {
  filesConfigMap,
  fixedManifests,
  namespaceManifest,
  serverManifests,
  type Choices,
  type Installation,
} from "./manifests.ts";
import { appName, deploymentPath, namespacesPath, registrationPath } from "./names.ts";
import { unsetClock } from "./namespace-clock.ts";
import { notAdmitting, notRolledOut } from "./readiness.ts";
import { installedService, registration } from "./registration.ts";
import { namespacesWithClocks } from "./status.ts";
import { trustBundle } from "./webhook/rotation.ts";

/** What is left out stays as the last `install` set it. */
export interface InstallFakeTimeOptions {
  /** An image with Node 20 or later, for the server. */
  readonly image?: string | undefined;
  /** An image with sh, base64 and gzip, for the init container in each pod. By default, `image` if that is given. */
  readonly initImage?: string | undefined;
  /** Sets the server's CLUSTER_MODE. */
  readonly clusterMode?: boolean | undefined;
  /** False returns once the objects are written. */
  readonly wait?: boolean | undefined;
}

export interface Installed {
  readonly namespace: string;
  readonly image: string;
  readonly initImage: string;
  readonly warnings: readonly string[];
}

export const defaultImage = "node:22-slim";
const localImage = `${packagedRepository}/busybox:1`;
const otherInjector = "kubernetes-faketime-injector";
const namespacePath = `${namespacesPath}/${appName}`;
const waiting = { seconds: 180, intervalMs: 500 };

async function isLocalCluster(client: KubeClient): Promise<boolean> {
  type Nodes = { items: { status: { images?: { names?: string[] }[] } }[] };
  const { items } = await client.send<Nodes>({ path: `${nodesPath}?limit=1` });
  const names = items[0]?.status.images?.flatMap((image) => image.names ?? []) ?? [];
  return names.some((name) => name.startsWith(`${packagedRepository}/`));
}

async function planInstallation(client: KubeClient, options: InstallFakeTimeOptions): Promise<Installation> {
  checkImage(options.image);
  checkImage(options.initImage);
  const files = {
    "webhook.mjs": readBuiltFile("webhook.mjs"),
    "preload.so": readBuiltFile("preload.so"),
    shift: readBuiltFile("shift"),
  };
  const stored = (await client.get<ConfigMap>(pathOf(filesConfigMap)))?.data?.["choices.json"];
  const earlier = stored === undefined ? {} : decodeRecord<Choices>(stored, `ConfigMap ${appName}`);
  const { image = earlier.image, initImage = earlier.initImage, clusterMode = earlier.clusterMode } = options;
  const borrowsNode = image === undefined && (await isLocalCluster(client));
  return {
    choices: { image, initImage, clusterMode },
    image: image ?? (borrowsNode ? localImage : defaultImage),
    initImage: initImage ?? image ?? (borrowsNode ? localImage : defaultInitImage),
    borrowsNode,
    files,
  };
}

function awaitNamespaceEnd(client: KubeClient, signal: AbortSignal): Promise<void> {
  const stillEnding = async (): Promise<string | undefined> =>
    (await client.get<KubeObject>(namespacePath))?.metadata.deletionTimestamp && "it is still being deleted";
  return waitUntilClear(stillEnding, { ...waiting, what: `namespace ${appName} to go`, signal });
}

/** Installs, upgrades or repairs the webhook, and waits until a pod comes back from it. It is safe to run twice. */
export async function installWebhook(
  client: KubeClient,
  options: InstallFakeTimeOptions,
  signal: AbortSignal,
): Promise<Installed> {
  const installation = await planInstallation(client, options);
  await awaitNamespaceEnd(client, signal);
  for (const manifest of [namespaceManifest(installation.borrowsNode), ...fixedManifests]) await client.apply(manifest);
  await client.apply(registration(installedService, trustBundle(await renewedPairs(client, Date.now()))));
  for (const manifest of serverManifests(installation)) await client.apply(manifest);
  if (options.wait !== false) {
    const obstacle = async (): Promise<string | undefined> => (await notRolledOut(client)) ?? notAdmitting(client);
    await waitUntilClear(obstacle, { ...waiting, what: "the fake-time webhook", signal });
  }
  const warnings = (await client.get(registrationPath.replace(appName, otherInjector)))
    ? [`the webhook ${otherInjector} acts on the same annotations; remove it, or pods are shifted twice`]
    : [];
  return { namespace: appName, image: installation.image, initImage: installation.initImage, warnings };
}

/** Also puts every namespace back on the real time. `removed` is false if nothing was installed. */
export async function uninstallWebhook(
  client: KubeClient,
  { wait = true }: Pick<InstallFakeTimeOptions, "wait">,
  signal: AbortSignal,
): Promise<{ removed: boolean }> {
  const removed = Boolean((await client.get(registrationPath)) ?? (await client.get(namespacePath)));
  // First, so that no pod is refused for want of a server.
  await client.delete(registrationPath);
  for (const { metadata } of await namespacesWithClocks(client)) await unsetClock(client, metadata.name, signal);
  for (const path of [deploymentPath, ...[filesConfigMap, ...fixedManifests].map(pathOf), namespacePath])
    await client.delete(path);
  if (wait) await awaitNamespaceEnd(client, signal);
  return { removed };
}
