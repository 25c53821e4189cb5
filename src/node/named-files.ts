import { isUtf8 } from "node:buffer";
import { writeFiles } from "../clients/host/files.ts";
import { script, type Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { KeeladmError } from "../errors.ts";
import { isKubeadmsOwn, pathsIn, pathsInSettings } from "../kubeadm/control-plane-files.ts";
import { encryptionFlag } from "../kubeadm/encryption.ts";
import { apiServerPaths, components, encryptionConfigPath, kubeadmPaths } from "../kubeadm/paths.ts";
import { flagsOf, hostPathOf, parseStaticPod, type StaticPod } from "../kubeadm/static-pod.ts";
import { nodePaths } from "./paths.ts";
import type { Manifests } from "./static-pods.ts";
import { limits } from "../spec/limits.ts";
import readText from "./scripts/read-named-files.sh";

/** A file of the user's that a control plane cannot start, or read its Secrets, without. */
export interface NamedFile {
  readonly path: string;
  readonly mode: number;
  readonly content: Buffer;
  readonly encryptsSecrets?: boolean | undefined;
}

const readScript = shell(readText, { most_bytes: limits.poolFileBytes });

/** Leaves out each path that is no regular file. */
export async function readExisting(host: Host, paths: readonly string[]): Promise<NamedFile[]> {
  if (paths.length === 0) return [];
  const answers = (await run(host, script(readScript, ...paths))).split("\n");
  return paths.flatMap((path, index) => {
    const [mode, encoded = ""] = answers[index]?.split(" ") ?? [];
    return mode ? [{ path, mode: Number.parseInt(mode, 8), content: Buffer.from(encoded, "base64") }] : [];
  });
}

/** Settings are small. What is larger, such as a bundle of CAs, is not searched for paths. */
const settingsBytes = 256 * 1024;

/** The key goes with the cluster's others, and the settings are written from the cluster file. */
const isKeeladmsOwn = (path: string): boolean =>
  path === encryptionConfigPath || path.startsWith(`${apiServerPaths.settings}/`);

async function readFor(host: Host, pod: StaticPod, paths: readonly string[], seen: Set<string>): Promise<NamedFile[]> {
  const byHostPath = new Map<string, string>();
  for (const path of paths) {
    const onHost = hostPathOf(pod, path);
    if (onHost === undefined || seen.has(onHost) || isKubeadmsOwn(onHost) || isKeeladmsOwn(onHost)) continue;
    seen.add(onHost);
    byHostPath.set(onHost, path);
  }
  const files = await readExisting(host, [...byHostPath.keys()]);
  const named = files
    .filter(({ content }) => content.length <= settingsBytes && isUtf8(content))
    .flatMap(({ path, content }) => pathsInSettings(content.toString(), byHostPath.get(path) ?? path));
  return named.length > 0 ? [...files, ...(await readFor(host, pod, named, seen))] : files;
}

/** Each file that the components' flags name, or that such a file names, but for kubeadm's and keeladm's own; and the CA's chain. */
export async function readNamedFiles(host: Host, manifests: Manifests): Promise<NamedFile[]> {
  const missing = components.find((name) => manifests[name] === "");
  if (missing)
    throw new KeeladmError(`${host.label} has no manifest of ${missing}`, { hint: "Run `keeladm apply` first." });
  const [files, seen]: [NamedFile[], Set<string>] = [await readExisting(host, [kubeadmPaths.caChain]), new Set()];
  for (const pod of components.map((name) => parseStaticPod(manifests[name])))
    files.push(...(await readFor(host, pod, pathsIn(flagsOf(pod)), seen)));

  const apiServer = parseStaticPod(manifests["kube-apiserver"]);
  const [, flag] = flagsOf(apiServer).findLast(([name]) => name === encryptionFlag) ?? [];
  const key = flag && (hostPathOf(apiServer, flag) ?? flag);
  if (key && key !== encryptionConfigPath && !files.some(({ path }) => path === key))
    throw new KeeladmError(`${key}, the key of the cluster's Secrets, is missing on ${host.label}`);
  return files.map((file) => (file.path === key ? { ...file, encryptsSecrets: true } : file));
}

/** A file that the host has is kept, since it may be meant for that host. Two keys for the Secrets cannot both be right. */
export async function provideNamedFiles(host: Host, files: readonly NamedFile[]): Promise<void> {
  const paths = files.map(({ path }) => path);
  const own = new Map((await readExisting(host, paths)).map(({ path, content }) => [path, content]));
  const rival = files.find(
    ({ path, content, encryptsSecrets }) => encryptsSecrets && own.get(path)?.equals(content) === false,
  );
  if (rival)
    throw new KeeladmError(`its ${rival.path} is not the one with which the cluster's Secrets were encrypted`, {
      hint: "Move it away, and keeladm puts the cluster's in its place.",
    });
  const lacking = files.filter(({ path }) => !own.has(path));
  if (lacking.length === 0) return;
  // On record first, so that a reset takes them away again.
  await run(host, script(`\nprintf '%s\\0' "$@" >>${nodePaths.copiedFiles}`, ...lacking.map(({ path }) => path)));
  await writeFiles(host, lacking);
}
