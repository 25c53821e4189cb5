import { apply as mergePatch } from "tiny-merge-patch";
import { mergedByName } from "../spec/checks/written-flags.ts";
import { isTree, type Tree } from "../spec/reading/tree.ts";

/** A JSON Merge Patch, but for the lists of flags and volumes, which are merged by name. A flag's `value: null` removes it. */
export function patchConfiguration(generated: Tree, patch: Tree): unknown {
  return mergePatch(generated, withWholeLists(generated, patch));
}

function withWholeLists(generated: Tree, patch: Tree): Tree {
  const entries = Object.entries(patch).map(([key, above]): [string, unknown] => {
    const below = generated[key];
    if (isTree(below) && isTree(above)) return [key, withWholeLists(below, above)];
    const isNamed = (key === "extraArgs" || key === "extraVolumes") && Array.isArray(below);
    if (!isNamed || !Array.isArray(above) || !above.every(isTree)) return [key, above];
    return [key, mergedByName(below as Tree[], above).filter(({ value }) => value !== null)];
  });
  return Object.fromEntries(entries);
}
