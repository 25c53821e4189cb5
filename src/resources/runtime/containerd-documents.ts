// containerd's configuration files as tables, in any version of their format.
import { posix } from "node:path";
import { parse, stringify } from "smol-toml";
import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { isCri } from "../../spec/containerd/check.ts";
import { at, criPlugin, isTable, splitPlugins, tableAt, type Table } from "../../spec/containerd/settings.ts";

export interface Document {
  readonly path: string;
  readonly root: Table;
  /** The plugins that have the CRI's settings for containers and for images. They are one before version 3. */
  readonly runtime: string;
  readonly images: string;
}

export const textsIn = (value: unknown): string[] => [value].flat().filter((each) => typeof each === "string");
export const keysOf = (value: unknown): string[] => (isTable(value) ? Object.keys(value) : []);

function readDocument({ path, content }: HostFile): Document {
  // With integers kept apart, `1.0` is not written back as `1`, which containerd would refuse.
  const root: Table = parse(content.replace(/^\uFEFF/, ""), { integersAsBigInt: true });
  const [version, plugins] = [Number(root.version ?? 1), keysOf(root.plugins)];
  if (version >= 3 || (version === 1 && plugins.some((name) => Object.values(splitPlugins).includes(name))))
    return { path, root, ...splitPlugins };
  const named = [
    ...plugins,
    ...textsIn(root.disabled_plugins).filter((name) => !isCri(name)),
    ...textsIn(root.required_plugins),
  ];
  const plugin = version === 1 && named.some((name) => !name.includes(".")) ? "cri" : criPlugin;
  return { path, root, runtime: plugin, images: plugin };
}

function matches(pattern: string, path: string): boolean {
  const parts = pattern.split("*").map((part) => part.replace(/[^\w/-]/g, "\\$&"));
  return new RegExp(`^${parts.join("[^/]*")}$`).test(path);
}

/** The main file, which is the first of `files`, and those of the rest that it imports, in containerd's order. */
export function load([main, ...others]: readonly HostFile[]): Document[] {
  if (!main) return [];
  const first = readDocument(main);
  const resolve = (path: string): string => posix.resolve(posix.dirname(containerdConfigPath), path);
  const candidates = others
    .map((file) => ({ ...file, path: resolve(file.path) }))
    .filter(({ path }) => path !== main.path);
  const imported = textsIn(first.root.imports).flatMap((pattern) =>
    candidates.filter(({ path }) => matches(resolve(pattern), path)),
  );
  return [first, ...[...new Set(imported)].map(readDocument)];
}

export const setsCri = ({ root, runtime, images }: Document): boolean =>
  [runtime, images].some((plugin) => at(root, "plugins", plugin));

/** What version 1's short names stand for, as containerd's own migration has them. */
const pluginTypes: Readonly<Record<string, RegExp>> = {
  "monitor.v1": /^cgroups$/,
  "runtime.v1": /^linux$/,
  "runtime.v2": /^task$/,
  "gc.v1": /^scheduler$/,
  "metadata.v1": /^bolt$/,
  "internal.v1": /^(opt|restart|tracing)$/,
  "tracing.processor.v1": /^otlp$/,
  "snapshotter.v1": /^(aufs|btrfs|devmapper|native|overlayfs|zfs)$/,
  "service.v1": /-service$/,
};

function longName(name: string): string {
  const [type = "grpc.v1"] = Object.entries(pluginTypes).find(([, names]) => names.test(name)) ?? [];
  return name.includes(".") ? name : `io.containerd.${type}.${name}`;
}

export function withLongNames(document: Document): Document {
  const { path, root, runtime } = document;
  if (runtime !== "cri") return document;
  for (const key of ["disabled_plugins", "required_plugins"])
    if (key in root) root[key] = textsIn(root[key]).map(longName);
  root.plugins = Object.fromEntries(
    Object.entries(tableAt(root, "plugins")).map(([name, table]) => [longName(name), table]),
  );
  return { path, root, runtime: criPlugin, images: criPlugin };
}

/** That whose names it uses, once it has long ones. */
export const versionOf = ({ root, runtime }: Document): number =>
  Math.max(Number(root.version ?? 1), runtime === splitPlugins.runtime ? 3 : 2);

/** With all its settings and none of its comments. It names its version, without which containerd 1 reads no long name. */
export function asFile(document: Document): HostFile {
  const root = { ...document.root, version: BigInt(versionOf(document)) };
  return { path: document.path, content: `${stringify(root, { numbersAsFloat: true }).trimEnd()}\n` };
}
