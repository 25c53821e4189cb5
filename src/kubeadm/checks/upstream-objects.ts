// A kubelet only logs a field that it does not know, and kubeadm meets a wrong type when the hosts are half set up.
import { patchPath } from "../../spec/checks/written-flags.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { findingAt, type Finding, type Path } from "../../spec/file-error.ts";
import { shapeOf, unknownChoice, unknownKey } from "../../spec/reading/explain-issues.ts";
import { isTree } from "../../spec/reading/tree.ts";
import { minorOf, newestKnownMinor } from "../versions.ts";
import { kubeletPathOf } from "./places.ts";
import { clusterFields, kubeletFields, kubeProxyFields, type Shape } from "./upstream-fields.ts";

const goDuration = /^[-+]?(0|((\d+(\.\d*)?|\.\d+)(ns|us|[µμ]s|ms|s|m|h))+)$/;
const isText = (value: unknown): value is string => typeof value === "string";

const scalars: Record<Extract<Shape, string>, readonly [fits: (value: unknown) => boolean, words: string]> = {
  any: [() => true, ""],
  boolean: [(value) => typeof value === "boolean", "true or false, with no quotes"],
  integer: [Number.isInteger, "a whole number, with no quotes"],
  number: [(value) => typeof value === "number", "a number, with no quotes"],
  text: [isText, "text; put it in quotes"],
  duration: [(value) => isText(value) && goDuration.test(value), "a duration in h, m, s or ms, as 90s or 1h30m"],
  quantity: [(value) => isText(value) || typeof value === "number", "a quantity, as 512Mi"],
};

interface Checking {
  readonly minor: number;
  /** From a path inside the object to one in the file. */
  readonly place: (path: Path) => Path;
}

function* checkShape(shape: Shape, value: unknown, inner: Path, checking: Checking): Generator<Finding> {
  // In a patch, it removes the field.
  if (value === null && typeof inner.at(-1) !== "number") return;
  const { minor, place } = checking;
  const mustBe = (words: string): Finding => findingAt(place(inner), ` must be ${words}`);
  const warns = minor > newestKnownMinor;
  if (typeof shape === "string") {
    const [fits, words] = scalars[shape];
    if (!fits(value)) yield mustBe(typeof value === "object" ? `a single value, not ${shapeOf(value)}` : words);
  } else if ("oneOf" in shape) {
    // Go takes the empty text for a field that was left out.
    if (!["", ...shape.oneOf].some((known) => known === value))
      yield findingAt(place(inner), unknownChoice(value, shape.oneOf), { warns });
  } else if ("listOf" in shape) {
    const items = inner.at(-1) === "extraArgs" ? " of {name: …, value: …}" : "";
    if (!Array.isArray(value)) return yield mustBe(`a list${items}, not ${shapeOf(value)}`);
    for (const [index, item] of value.entries()) yield* checkShape(shape.listOf, item, [...inner, index], checking);
  } else {
    if (!isTree(value)) return yield mustBe(`a mapping, not ${shapeOf(value)}`);
    for (const [key, child] of Object.entries(value)) {
      const path = [...inner, key];
      const field = "mapOf" in shape ? { shape: shape.mapOf, since: 0 } : shape.fields.get(key);
      if (!field) {
        const known = "fields" in shape ? [...shape.fields.keys()] : [];
        yield { ...unknownKey(place(path).slice(0, -1), key, known), warns };
      } else if (field.since > minor) {
        yield findingAt(place(path), ` needs Kubernetes 1.${field.since} or later`, { atKey: true });
      } else yield* checkShape(field.shape, child, path, checking);
    }
  }
}

/** For a version that is newer than keeladm knows, an unknown field or choice is only a warning. */
export function checkUpstreamObjects(cluster: Cluster): Finding[] {
  const { kubernetes, kubeadm, pools } = cluster;
  const check = (shape: Shape, value: unknown, place: Checking["place"]): Finding[] => [
    ...checkShape(shape, value, [], { minor: minorOf(kubernetes.version), place }),
  ];
  return [
    ...check(clusterFields, kubeadm.clusterConfiguration, (path) => [...patchPath, ...path]),
    ...check(kubeProxyFields, kubeadm.kubeProxyConfiguration, (path) => [
      "spec",
      "kubeadm",
      "kubeProxyConfiguration",
      ...path,
    ]),
    ...pools.flatMap(({ kubelet }, index) =>
      check(kubeletFields, kubelet.configuration, (path) => kubeletPathOf(cluster, index, ["configuration", ...path])),
    ),
  ];
}
