import { quoted, type Finding, type Path } from "../file-error.ts";
import { misspelling, topKeys } from "./known-keys.ts";
import {
  criPlugin,
  inHandler,
  inImages,
  inRuntime,
  inVersion3,
  isTable,
  nameOf,
  settingsIn,
  splitPlugins,
  startsWith,
  type Keys,
  type Setting,
  type Table,
} from "./settings.ts";

const byCgroupDriver =
  "keeladm sets it in each runc runtime to match the kubelet; use kubelet.configuration.cgroupDriver";
const byRegistries = "use artifacts.registries for mirrors, logins and private CAs";
const byNetwork = "keeladm sets it for network.cni; for other folders, bring a whole config.toml in the pool's files";

/** What keeladm relies on. A value beside it is the one that it has anyway, and so may be given. */
const reserved: readonly (readonly [Keys, string, string?])[] = [
  [["version"], "leave it out; keeladm takes the names of every version, and writes those that the host reads"],
  [["imports"], "write the settings here; containerd 1 would drop all its others for an imported file's"],
  [["grpc", "address"], "the kubelet and keeladm use the usual socket", "/run/containerd/containerd.sock"],
  [inImages("pinned_images", "sandbox"), "it is kubeadm's pause image; use artifacts.imageRepository"],
  [inImages("registry", "config_path"), byRegistries, "/etc/containerd/certs.d"],
  ...["mirrors", "configs", "auths"].map((key) => [inImages("registry", key), byRegistries] as const),
  [inRuntime("systemd_cgroup"), byCgroupDriver],
  [inHandler("options", "SystemdCgroup"), byCgroupDriver],
  [inRuntime("cni", "conf_dir"), byNetwork, "/etc/cni/net.d"],
  ...["bin_dir", "bin_dirs", "conf_template"].map((key) => [inRuntime("cni", key), byNetwork] as const),
];

export const isCri = (plugin: unknown): boolean =>
  ["cri", criPlugin, ...Object.values(splitPlugins)].some((name) => name === plugin);

function* beyondToml(value: unknown, path: Path): Generator<Finding> {
  if (value === null || value === undefined)
    yield { path, message: "it has no value, and TOML has no null; write one, or leave the key out" };
  else if ([value, path.at(-1)].some((text) => typeof text === "string" && /\p{Cs}/u.test(text)))
    yield { path, message: "TOML cannot hold half of a surrogate pair" };
  else if (typeof value === "string" && value.includes("\x7f"))
    yield { path, message: "containerd 1 cannot write the character DEL as TOML" };
  else if (path.at(-1) === "__proto__") yield { path, message: "containerd has no such key" };
  else if (Array.isArray(value)) for (const [index, item] of value.entries()) yield* beyondToml(item, [...path, index]);
  else if (isTable(value)) for (const [key, child] of Object.entries(value)) yield* beyondToml(child, [...path, key]);
}

function findingOn({ keys, value }: Setting): Finding | undefined {
  const [top = "", plugin = ""] = keys;
  const atKey = (depth: number, message: string): Finding => ({ path: keys.slice(0, depth + 1), message });
  const named = inVersion3(keys);
  const [, advice, usual] = reserved.find(([pattern]) => startsWith(named, pattern)) ?? [];
  if (advice && value !== usual) return { path: keys, message: `this cannot be set here: ${advice}` };
  const wrong = misspelling(keys);
  if (wrong) return atKey(wrong.depth, `containerd has no such key; did you mean ${quoted(wrong.meant)}?`);
  if (top.includes(".")) return atKey(0, "write each part of a dotted key as a mapping inside the one before it");
  if (!topKeys.includes(top)) return atKey(0, `containerd has no such key; use one of: ${topKeys.join(", ")}`);
  if (top === "plugins" && !/^[\w-]+(\.[\w-]+){3,}$/.test(plugin))
    return atKey(1, `write a plugin's whole name and no more, as ${criPlugin}`);
  // Such a value would take the place of a table that holds what keeladm relies on.
  if (reserved.some(([pattern]) => named.length < pattern.length && startsWith(named, pattern.slice(0, named.length))))
    return { path: keys, message: "this must be a mapping" };
  if (top === "disabled_plugins" && [value].flat().some(isCri))
    return { path: keys, message: "the kubelet needs the CRI plugin" };
  return undefined;
}

/** Paths start at `configuration`. */
export function checkContainerd(configuration: Table): Finding[] {
  const unwritable = [...beyondToml(configuration, [])];
  if (unwritable.length > 0) return unwritable;
  const seen = new Map<string, Keys>();
  const findings = settingsIn(configuration).flatMap((setting) => {
    const name = nameOf(inVersion3(setting.keys));
    const first = seen.get(name);
    seen.set(name, setting.keys);
    return first
      ? { path: setting.keys, message: `it is another name for ${nameOf(first)}` }
      : (findingOn(setting) ?? []);
  });
  return [...new Map(findings.map((finding) => [JSON.stringify(finding.path), finding])).values()];
}
