// containerd has moved many settings from one version of its format to the next. keeladm knows each by its name in version 3.

export type Keys = readonly string[];
export type Table = Record<string, unknown>;

/** One value that is no table. A list counts as one. */
export interface Setting {
  readonly keys: Keys;
  readonly value: unknown;
}

export const criPlugin = "io.containerd.grpc.v1.cri";
export const splitPlugins = { runtime: "io.containerd.cri.v1.runtime", images: "io.containerd.cri.v1.images" };

export const isTable = (value: unknown): value is Table =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);

export const at = (table: unknown, ...keys: Keys): unknown =>
  keys.reduce((value, key) => (isTable(value) && Object.hasOwn(value, key) ? value[key] : undefined), table);

/** Makes the tables on the way. */
export function tableAt(root: Table, ...keys: Keys): Table {
  return keys.reduce((table, key) => {
    if (!isTable(at(table, key))) table[key] = {};
    return table[key] as Table;
  }, root);
}

export function put(root: Table, { keys, value }: Setting): void {
  tableAt(root, ...keys.slice(0, -1))[keys.at(-1) ?? ""] = value;
}

export const settingsIn = (value: unknown, keys: Keys = []): Setting[] =>
  isTable(value)
    ? Object.entries(value).flatMap(([key, child]) => settingsIn(child, [...keys, key]))
    : [{ keys, value }];

/** As TOML has it. */
export const nameOf = (keys: Keys): string =>
  keys.map((key) => (/^[\w-]+$/.test(key) ? key : JSON.stringify(key))).join(".");

/** In a pattern, `*` is any one key. */
export const startsWith = (keys: Keys, pattern: Keys): boolean =>
  pattern.length <= keys.length && pattern.every((key, index) => key === "*" || key === keys[index]);

const inPlugin = (name: string, ...keys: Keys): Keys => ["plugins", `io.containerd.${name}`, ...keys];
export const inCri = (...keys: Keys): Keys => ["plugins", criPlugin, ...keys];
export const inRuntime = (...keys: Keys): Keys => ["plugins", splitPlugins.runtime, ...keys];
export const inImages = (...keys: Keys): Keys => ["plugins", splitPlugins.images, ...keys];
export const inHandler = (...keys: Keys): Keys => inRuntime("containerd", "runtimes", "*", ...keys);

export const words = (text: string): string[] => text.trim().split(/\s+/);

export const streamingKeys: Keys = words(`disable_tcp_service stream_server_address stream_server_port
  stream_idle_timeout enable_tls_streaming x509_key_pair_streaming`);

type Move = readonly [from: Keys, to: Keys];

/** As containerd's own migrations have them. The first that fits counts. */
const fromVersion2: readonly Move[] = [
  [inCri("sandbox_image"), inImages("pinned_images", "sandbox")],
  ...words(`registry image_decryption max_concurrent_downloads image_pull_progress_timeout image_pull_with_sync_fs
    stats_collect_period`).map((key): Move => [inCri(key), inImages(key)]),
  ...words("snapshotter disable_snapshot_annotations discard_unpacked_layers").map((key): Move => [
    inCri("containerd", key),
    inImages(key),
  ]),
  ...streamingKeys.map((key): Move => [inCri(key), inCri(key)]),
  [inCri("containerd", "runtimes", "*", "sandbox_mode"), inHandler("sandboxer")],
  [inCri(), inRuntime()],
  [inPlugin("monitor.v1.cgroups"), inPlugin("monitor.task.v1.cgroups")],
  [inPlugin("internal.v1.restart"), inPlugin("monitor.container.v1.restart")],
];

const toVersion4: readonly Move[] = [
  ...words("address uid gid").map((key): Move => [["debug", key], inPlugin("server.v1.debug", key)]),
  ...words("address tls_ca tls_cert tls_key tls_common_name").map((key): Move => [
    ["grpc", `tcp_${key}`],
    inPlugin("server.v1.grpc-tcp", key),
  ]),
  [["grpc"], inPlugin("server.v1.grpc")],
  [["ttrpc"], inPlugin("server.v1.ttrpc")],
  [["metrics", "grpc_histogram"], inPlugin("metrics.v1.grpc-prometheus", "grpc_histogram")],
  [["metrics"], inPlugin("server.v1.metrics")],
];

const reversed = (moves: readonly Move[]): Move[] => moves.map(([from, to]) => [to, from]);
const [toVersion2, toVersion3] = [reversed(fromVersion2), [...fromVersion2, ...reversed(toVersion4)]];

function moved(keys: Keys, moves: readonly Move[]): Keys {
  const [from, to] = moves.find(([pattern]) => startsWith(keys, pattern)) ?? [[], []];
  return [...to.map((key, index) => (key === "*" ? (keys[index] ?? key) : key)), ...keys.slice(from.length)];
}

export const inVersion3 = (keys: Keys): Keys => moved(keys, toVersion3);

/** Where a file of that version has a setting. One that is newer than the format keeps its name, which containerd 2 reads there too. */
export function inVersion(version: number, keys: Keys): Keys {
  if (version === 3) return keys;
  const found = moved(keys, version > 3 ? toVersion4 : toVersion2);
  return nameOf(inVersion3(found)) === nameOf(keys) ? found : keys;
}
