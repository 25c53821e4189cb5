import type { Recipient } from "../../artifacts/delivery/courier.ts";
import { parseImageName } from "../../artifacts/image-name.ts";
import type { Artifact, Source } from "../../artifacts/source.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { ConnectionError } from "../../clients/ssh/errors.ts";
import { failingAs } from "../../errors.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Role } from "../../spec/cluster.ts";
import { sandboxImageIn } from "./containerd-settings.ts";
import importScript from "./import-image.sh";

const listScript = `
"$1" config images list --config <(cat)`;

/** Only kubeadm knows which etcd, CoreDNS and pause go with its version. */
export async function listImages(host: Host, kubeadm: string, configuration: ClusterConfiguration): Promise<string[]> {
  return lines(await run(host, script(listScript, kubeadm), { input: toYaml(configuration) }));
}

export const isPause = (image: string): boolean => /\/pause:[^/]*$/.test(image);
const isForEveryNode = (image: string): boolean => /\/(pause|kube-proxy|coredns):[^/]*$/.test(image);

const presentScript = `
systemctl start containerd
ctr --namespace k8s.io images list --quiet`;

/** containerd may have been set up for another pause image than kubeadm's, and with no way out could not get it. */
async function sandboxImageOf(host: Host): Promise<string | undefined> {
  const name = sandboxImageIn(await run(host, ["containerd", "config", "dump"]));
  return name && parseImageName(name).full;
}

export async function importImage(host: Recipient, archive: Artifact, { gzip = false } = {}): Promise<void> {
  await host.receive(archive, () => script(importScript, gzip ? "gzip" : "plain"));
}

export async function tagImage(host: Host, name: string, other: string): Promise<void> {
  await run(host, ["ctr", "--namespace", "k8s.io", "images", "tag", "--force", name, other]);
}

/** Each version of containerd has a pause image of its own, where its file names none. Returns the name of that. */
export async function keepSandboxImage(host: Host): Promise<string | undefined> {
  const [present, sandbox] = await Promise.all([run(host, script(presentScript)).then(lines), sandboxImageOf(host)]);
  const pause = present.findLast(isPause);
  if (sandbox && pause && !present.includes(sandbox)) await tagImage(host, pause, sandbox);
  return sandbox;
}

export interface ImageNeeds {
  readonly role: Role;
  readonly configuration: ClusterConfiguration;
  /** Asked for only if an image is missing. */
  readonly source: () => Promise<Source>;
  /** The path of the version's kubeadm, where that is not the installed one. */
  readonly kubeadm?: string;
  /** More images, for a host that cannot pull them. */
  readonly extras?: readonly string[];
}

/** Gives a host those of Kubernetes' own images that it needs and lacks. */
export async function provideImages(
  host: Recipient,
  { role, configuration, source, kubeadm = "kubeadm", extras = [] }: ImageNeeds,
): Promise<void> {
  const [wanted, present, sandbox] = await Promise.all([
    listImages(host, kubeadm, configuration),
    run(host, script(presentScript)).then(lines),
    sandboxImageOf(host),
  ]);
  const forRole = wanted.filter((image) => role === "control-plane" || isForEveryNode(image));
  const missing = [...forRole, ...extras].filter((image) => !present.includes(image));
  for (const image of missing) {
    try {
      await importImage(host, (await source()).image(image));
    } catch (cause) {
      if (cause instanceof ConnectionError) throw cause;
      failingAs(`it lacks ${image}`)(cause);
    }
  }
  if (sandbox !== undefined && ![...present, ...missing].includes(sandbox))
    await tagImage(host, wanted.find(isPause) ?? "", sandbox);
}

export async function loadExtraImage(host: Recipient, archive: Artifact, sha256: string): Promise<void> {
  await importImage(host, archive);
  await run(host, ["install", "-D", "/dev/null", `${nodePaths.loadedImages}/${sha256}`]);
}
