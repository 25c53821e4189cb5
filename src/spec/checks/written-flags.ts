// The components' flags and volumes, from both places in which a file can give them.
import type { Cluster, Component, Volume } from "../cluster.ts";
import type { Path } from "../file-error.ts";
import { isTree, patchedAt, type Tree } from "../reading/tree.ts";

/** By their keys under `spec.kubernetes`. */
export const sections = ["etcd", "apiServer", "controllerManager", "scheduler"] as const;
export type Section = (typeof sections)[number];

export const patchPath: Path = ["spec", "kubeadm", "clusterConfiguration"];

/** Where a ClusterConfiguration has a section. */
export const pathInKubeadm = (section: Section): Path => (section === "etcd" ? ["etcd", "local"] : [section]);

interface Written extends Pick<Cluster, "kubeadm"> {
  readonly kubernetes: Readonly<Record<Section, Pick<Component, "extraArgs"> & Partial<Component>>>;
}

export interface Setting {
  readonly name: string;
  /** None if a patch removes it. */
  readonly values: readonly string[];
  readonly path: Path;
}

export interface WrittenVolume extends Volume {
  readonly path: Path;
}

type Item = readonly [item: Tree & { readonly name: string }, path: Path];

/** What is not well formed is left to the check of the patch's fields. */
function itemsOfPatch({ kubeadm }: Written, section: Section, list: string): Item[] {
  const path = [...pathInKubeadm(section), list];
  const given = patchedAt(kubeadm.clusterConfiguration, path);
  // Before v1beta4, flags were a mapping.
  if (isTree(given))
    return Object.entries(given).map(([name, value]) => [{ name, value }, [...patchPath, ...path, name]]);
  return (Array.isArray(given) ? (given as unknown[]) : []).flatMap((item, index): Item[] =>
    isTree(item) && typeof item.name === "string"
      ? [[{ ...item, name: item.name }, [...patchPath, ...path, index]]]
      : [],
  );
}

const textOf = (value: unknown = ""): string => (typeof value === "string" ? value : JSON.stringify(value));

export const flagsOfKey = ({ kubernetes }: Written, section: Section): Setting[] =>
  Object.entries(kubernetes[section].extraArgs).map(([name, value]) => ({
    name,
    values: [value].flat(),
    path: ["spec", "kubernetes", section, "extraArgs", name],
  }));

export function flagsOfPatch(file: Written, section: Section): Setting[] {
  const byName = new Map<string, Setting & { values: string[] }>();
  for (const [{ name, value }, path] of itemsOfPatch(file, section, "extraArgs")) {
    const flag = byName.get(name) ?? { name, values: [], path };
    if (value !== null) flag.values.push(textOf(value));
    byName.set(name, flag);
  }
  return [...byName.values()];
}

export const volumesOfKey = ({ kubernetes }: Written, section: Section): WrittenVolume[] =>
  (kubernetes[section].extraVolumes ?? []).map((volume, index) => ({
    ...volume,
    path: ["spec", "kubernetes", section, "extraVolumes", index],
  }));

export const volumesOfPatch = (file: Written, section: Section): WrittenVolume[] =>
  itemsOfPatch(file, section, "extraVolumes").map(([item, path]) => ({ hostPath: "", mountPath: "", ...item, path }));

/** Each of `above` takes the place of all that have its name. */
export function mergedByName<T extends { readonly name?: unknown }>(below: readonly T[], above: readonly T[]): T[] {
  const names = new Set(above.map(({ name }) => name));
  return [...below.filter(({ name }) => !names.has(name)), ...above];
}

/** Those that the component gets. */
export const writtenFlags = (file: Written, section: Section): Setting[] =>
  mergedByName(flagsOfKey(file, section), flagsOfPatch(file, section)).filter(({ values }) => values.length > 0);

export const writtenVolumes = (file: Written, section: Section): WrittenVolume[] =>
  mergedByName(volumesOfKey(file, section), volumesOfPatch(file, section));
