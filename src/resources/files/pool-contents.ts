import { isUtf8 } from "node:buffer";
import { stringify } from "smol-toml";
import { proxyEnvironment, readProxy, type Proxy } from "../../artifacts/proxy.ts";
import { apiRootsOf, readRegistries, type RegistryAccess } from "../../artifacts/registry-access.ts";
import { registriesFolder, registryCaPath } from "../../artifacts/runtime-files.ts";
import { UsageError } from "../../errors.ts";
import { rangesOf, type HostNetwork } from "../../node/networks.ts";
import { unitPath } from "../../node/paths.ts";
import type { Cluster, Pool, PoolFile } from "../../spec/cluster.ts";
import { limits } from "../../spec/limits.ts";
import { readAtMost } from "../../spec/read-input.ts";
import { readSecret, resolvePath } from "../../spec/references.ts";
import { normalised } from "../../spec/syntax.ts";
import { placedFile, type PlacedFile } from "./placed-files.ts";

/** What a pool's hosts get from this machine's files and the cluster file's secrets. */
export interface PoolContents {
  readonly files: readonly PlacedFile[];
  readonly hooks: readonly Hook[];
  readonly proxy?: Proxy | undefined;
  readonly registries?: readonly RegistryAccess[];
}

export interface Hook {
  readonly name: string;
  readonly content: string | Uint8Array;
}

export const noContents: PoolContents = { files: [], hooks: [] };

/** By the pool's name. */
export async function readPoolContents(cluster: Cluster): Promise<Map<string, PoolContents>> {
  const { directory, pools } = cluster;
  const [registries, proxy] = [await readRegistries(cluster), await readProxy(cluster)];
  const contentsOf = async ({ files, hooks }: Pool): Promise<PoolContents> => ({
    // A pool's own file has the last word.
    files: [
      ...registryFiles(registries).filter(({ path }) => !files.some((file) => file.path === path)),
      ...(await Promise.all(files.map((file) => readPoolFile(file, directory)))),
    ],
    hooks: await Promise.all(hooks.beforeJoin.map((name) => readHook(name, directory))),
    proxy,
    registries,
  });
  return new Map(await Promise.all(pools.map(async (pool) => [pool.name, await contentsOf(pool)] as const)));
}

async function readSource(name: string, directory: string): Promise<Buffer> {
  const bytes = await readAtMost(resolvePath(name, directory), limits.poolFileBytes);
  if (!bytes) throw new UsageError(`${name} is larger than the limit of 16 MiB`);
  return bytes;
}

async function readPoolFile(
  { path, source = "", content, mode, restart }: PoolFile,
  directory: string,
): Promise<PlacedFile> {
  if (typeof content === "object")
    return placedFile({ path, content: await readSecret(content, directory), mode: mode ?? 0o600 }, restart);
  return placedFile({ path, content: content ?? (await readSource(source, directory)), mode }, restart);
}

/** A script that was saved on Windows would not start. */
async function readHook(name: string, directory: string): Promise<Hook> {
  const bytes = await readSource(name, directory);
  if (/^(fffe|feff)/.test(bytes.toString("hex", 0, 2))) throw new UsageError(`${name} is UTF-16; save it as UTF-8`);
  return { name, content: isUtf8(bytes) ? normalised(bytes.toString()) : bytes };
}

/** containerd tries each `host`, and then `server`. It adds `/v2` to a path that does not end so, unless it is told not to. */
function hostsToml(url: string, ca: string | undefined): string {
  const roots = apiRootsOf({ url });
  const server = roots.pop();
  const host = Object.fromEntries(roots.map((root) => [root, { ca, override_path: true }]));
  return stringify({ server: url, ca, override_path: server === url ? true : undefined, host });
}

/** containerd and the kubelet both read these as they run. */
export function registryFiles(registries: readonly RegistryAccess[]): PlacedFile[] {
  const auths = Object.fromEntries(registries.flatMap(({ host, login }) => (login ? [[host, { auth: login }]] : [])));
  const logins = { path: "/var/lib/kubelet/config.json", content: JSON.stringify({ auths }), mode: 0o600 };
  const places = registries.flatMap(({ host, url, ca }) => {
    const settings = hostsToml(url, ca && registryCaPath(host));
    return [
      ...(ca ? [{ path: registryCaPath(host), content: ca.pem }] : []),
      { path: `${registriesFolder}/${host}/hosts.toml`, content: settings },
    ];
  });
  return [...places, ...(Object.keys(auths).length > 0 ? [logins] : [])].map((file) => placedFile(file));
}

/** The proxy is bypassed for the networks of the node's addresses. Naming those, and not each node, keeps the file as it is when the cluster grows. */
export function filesOn(
  { files, proxy }: PoolContents,
  networks: readonly HostNetwork[],
  addresses: readonly (string | undefined)[],
): readonly PlacedFile[] {
  if (!proxy) return files;
  const own = rangesOf(networks, addresses);
  // Unlike a unit's own lines, an environment file is not shown to every user.
  const path = "/etc/containerd/keeladm-proxy.env";
  const variables = Object.entries(proxyEnvironment(proxy, own)).map(([name, value]) => `${name}="${value}"\n`);
  return [
    ...files,
    placedFile({ path, content: variables.join(""), mode: 0o600 }, ["containerd.service"]),
    placedFile({
      path: unitPath("containerd.service.d/keeladm-proxy.conf"),
      content: `[Service]\nEnvironmentFile=${path}\n`,
    }),
  ];
}
