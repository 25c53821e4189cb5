// Where in the file a setting was written, since several keys lead to each of kubeadm's.
import { patchPath, sections, writtenFlags, type Setting } from "../../spec/checks/written-flags.ts";
import type { Cluster } from "../../spec/cluster.ts";
import type { Path } from "../../spec/file-error.ts";
import { isWritten } from "../../spec/reading/source.ts";
import { isTree } from "../../spec/reading/tree.ts";

/** `field` is a dotted path in the ClusterConfiguration, as `differences` gives it. */
export function pathOfField(cluster: Cluster, field: string): Path {
  const steps = field.split(".");
  const section = steps.includes("extraArgs") ? sections.find((each) => each === steps[0]) : undefined;
  const flag = section && writtenFlags(cluster, section).find(({ name }) => name === steps.at(-1));
  return flag?.path ?? [...patchPath, ...steps];
}

/** `below` starts under a `kubelet` key, which is the pool's own or that for all pools. */
export function kubeletPathOf(cluster: Cluster, pool: number, below: Path): Path {
  const [own, shared] = [
    ["spec", "pools", pool, "kubelet", ...below],
    ["spec", "kubelet", ...below],
  ];
  return isWritten(cluster, shared) && !isWritten(cluster, own) ? shared : own;
}

/** A pool's kubelet flags, and its fields by their dotted paths. A field that is removed is empty. */
export function kubeletSettingsOf(cluster: Cluster, pool: number): { flags: Setting[]; fields: Setting[] } {
  const { extraArgs = {}, configuration } = cluster.pools[pool]?.kubelet ?? {};
  const leaves = (value: unknown, steps: Path): Setting[] =>
    isTree(value)
      ? Object.entries(value).flatMap(([key, inner]) => leaves(inner, [...steps, key]))
      : [
          {
            name: steps.join("."),
            values: [typeof value === "string" ? value : value === null ? "" : JSON.stringify(value)],
            path: kubeletPathOf(cluster, pool, ["configuration", ...steps]),
          },
        ];
  return {
    flags: Object.entries(extraArgs).map(([name, value]) => ({
      name,
      values: [value].flat(),
      path: kubeletPathOf(cluster, pool, ["extraArgs", name]),
    })),
    fields: leaves(configuration ?? {}, []),
  };
}
