import { parse, TomlError } from "smol-toml";
import { registriesFolder, usualCniFolder } from "../../artifacts/runtime-files.ts";
import type { HostFile } from "../../clients/host/files.ts";
import { isCri } from "../../spec/containerd/check.ts";
import { at, criPlugin, splitPlugins } from "../../spec/containerd/settings.ts";
import { keysOf, load, setsCri, textsIn, withLongNames, type Document } from "./containerd-documents.ts";
import { mergesTables, valuesIn } from "./values.ts";

/** What keeladm needs to know of a containerd configuration. It holds none of the registries' logins. */
export interface ContainerdSettings {
  /** The main file and those that it imports. */
  readonly paths: readonly string[];
  /** keeladm wrote it. */
  readonly isOwn: boolean;
  /** Where it is not TOML. */
  readonly damage?: string | undefined;
  readonly servesKubernetes: boolean;
  readonly cgroupDriver: "systemd" | "cgroupfs";
  readonly cniFolder: string;
  readonly readsRegistries: boolean;
  /** It has mirrors or a folder of its own, which keeladm's folder would put out of use. */
  readonly hasOwnRegistries: boolean;
  /** What it sets, by the settings' names. */
  readonly values: Readonly<Record<string, string>>;
}

/**
 * containerd 1 takes a plugin's whole table from the last file that has one, and long names only from version 2 on.
 * containerd 2 merges them, and loses what is under the short name.
 */
function inForce(documents: readonly Document[], containerdVersion: string | undefined): Document[] {
  if (mergesTables(containerdVersion)) return documents.filter(({ runtime }) => runtime !== "cri");
  const hasShortNames = Number(documents[0]?.root.version ?? 1) === 1;
  return documents.filter((each) => setsCri(each) && hasShortNames === (each.runtime === "cri")).slice(-1);
}

function settingsOf(
  documents: readonly Document[],
  containerdVersion: string | undefined,
): Omit<ContainerdSettings, "isOwn"> {
  const setting = (part: "runtime" | "images", ...keys: string[]): unknown =>
    inForce(documents, containerdVersion)
      .map((each) => at(each.root, "plugins", each[part], ...keys))
      .findLast((value) => value !== undefined);
  const folders = (value: unknown): string[] =>
    textsIn(value)
      .flatMap((text) => text.split(":"))
      .map((path) => path.replace(/\/$/, ""))
      .filter(Boolean);
  const [handler = "runc"] = textsIn(setting("runtime", "containerd", "default_runtime_name"));
  const cniFolders = ["bin_dirs", "bin_dir"].flatMap((key) => folders(setting("runtime", "cni", key)));
  const registryFolders = folders(setting("images", "registry", "config_path"));
  const readsRegistries = registryFolders.includes(registriesFolder);
  return {
    paths: documents.map(({ path }) => path),
    servesKubernetes: !documents.some(({ root }) => textsIn(root.disabled_plugins).some(isCri)),
    cgroupDriver:
      setting("runtime", "containerd", "runtimes", handler, "options", "SystemdCgroup") === true
        ? "systemd"
        : "cgroupfs",
    cniFolder: cniFolders.includes(usualCniFolder) ? usualCniFolder : (cniFolders[0] ?? usualCniFolder),
    readsRegistries,
    hasOwnRegistries:
      !readsRegistries && registryFolders.length + keysOf(setting("images", "registry", "mirrors")).length > 0,
    // Last, since it renames the documents' plugins.
    values: valuesIn(documents.map(withLongNames), containerdVersion),
  };
}

export const ownFileMark = "# keeladm wrote this";
export const isOwnFile = (file: HostFile | undefined): boolean => file?.content.startsWith(ownFileMark) ?? false;

/** `files` are the main file, and then all that it may import. */
export function parseContainerdSettings(files: readonly HostFile[], containerdVersion?: string): ContainerdSettings {
  const isOwn = isOwnFile(files[0]);
  try {
    return { ...settingsOf(load(files), containerdVersion), isOwn };
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The error's own message quotes the lines around it.
    return { ...settingsOf([], containerdVersion), isOwn, damage: `line ${error.line}, column ${error.column}` };
  }
}

/** From what `containerd config dump` prints. */
export function sandboxImageIn(dump: string): string | undefined {
  const { plugins } = parse(dump);
  return textsIn([
    at(plugins, splitPlugins.images, "pinned_images", "sandbox"),
    at(plugins, criPlugin, "sandbox_image"),
  ])[0];
}
