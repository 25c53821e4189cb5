// Everything outside itself that a file names on this machine.
import { isOci } from "../addons.ts";
import type { Path } from "../file-error.ts";
import { isTree } from "../reading/tree.ts";

/** The keys that hold a path or a list of them, wherever they stand, and `fromEnv`. A `knownHostsFile` is made if need be. */
const referringKeys = [
  "identityFile",
  "configFile",
  "fromFile",
  "fromEnv",
  "kubeconfig",
  "bundles",
  "caFile",
  "policyFile",
  "source",
  "beforeJoin",
  "manifests",
  "chart",
  "valuesFiles",
] as const;

export interface Reference {
  readonly key: (typeof referringKeys)[number];
  readonly name: string;
  readonly path: Path;
}

/** The keys below these are the user's or another program's. */
const foreign = new Set(["labels", "gatewayLabels", "extraArgs", "configuration", "values", "settings", "kubeadm"]);

/** `value` is the file, as its schema has read it. */
export function referencesIn(value: unknown, path: Path = []): Reference[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => referencesIn(item, [...path, index]));
  if (isTree(value)) {
    const isRemote = (key: string, inner: unknown): boolean =>
      key === "chart" && (value.repo !== undefined || isOci(String(inner)));
    return Object.entries(value).flatMap(([key, inner]) =>
      foreign.has(key) || isRemote(key, inner) ? [] : referencesIn(inner, [...path, key]),
    );
  }
  const named = path.findLast((step) => typeof step === "string");
  const key = referringKeys.find((each) => each === named);
  return key && typeof value === "string" ? [{ key, name: value, path }] : [];
}
