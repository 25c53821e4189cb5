import type { NodeSummary, TextMap } from "../../clients/kube/objects.ts";
import type { Pool, Taint } from "../../spec/cluster.ts";
import { controlPlaneRole } from "../../spec/resolve.ts";
import { formatTaint } from "../../spec/values.ts";

/** Lists the labels and taints that keeladm put on a Node, so that it removes those and nobody else's. */
const managedAnnotation = "keeladm/managed";

export interface MarkChanges {
  /** In the words of a plan. Empty if the Node is as it should be. */
  readonly described: readonly string[];
  /** A taint is added that pods cannot stay under. */
  readonly evicts: boolean;
  readonly patch: { readonly metadata: object; readonly spec: object };
}

const taintId = ({ key, effect }: Taint): string => `${key}:${effect}`;
const show = (value: string | undefined): string => (value === undefined ? "(unset)" : value || '""');

export function markChanges(
  pool: Pick<Pool, "role" | "labels" | "taints">,
  node: Pick<NodeSummary, "labels" | "annotations" | "taints" | "providerID">,
  providerID?: string,
): MarkChanges {
  const labels: TextMap = { ...(pool.role === "control-plane" && { [controlPlaneRole]: "" }), ...pool.labels };
  // A label's key has no colon, and a taint's id has one.
  const managed = [...Object.keys(labels), ...pool.taints.map(taintId)].sort();
  const recorded = node.annotations[managedAnnotation] ?? "";
  const withdrawn = recorded.split(",").filter((id) => id !== "" && !managed.includes(id));

  const current = new Map(Object.entries(node.labels));
  const setLabels = Object.entries(labels).filter(([key, value]) => current.get(key) !== value);
  const droppedLabels = withdrawn.filter((key) => current.has(key));
  const setTaints = pool.taints.filter(
    (taint) => !node.taints.some((other) => formatTaint(other) === formatTaint(taint)),
  );
  const droppedTaints = node.taints.filter(
    (taint) => withdrawn.includes(taintId(taint)) || setTaints.some((other) => taintId(other) === taintId(taint)),
  );
  // It can be set only once.
  const identified = node.providerID || providerID === undefined ? undefined : { providerID };
  const described = [
    ...(identified ? [`provider ID: ${providerID}`] : []),
    ...setLabels.map(([key, value]) => `label ${key}: ${show(current.get(key))} → ${show(value)}`),
    ...droppedLabels.map((key) => `label ${key}: ${show(current.get(key))} → (unset)`),
    ...droppedTaints.map((taint) => `remove taint ${formatTaint(taint)}`),
    ...setTaints.map((taint) => `add taint ${formatTaint(taint)}`),
  ];
  return {
    described:
      described.length === 0 && recorded !== managed.join(",")
        ? ["its labels and taints are not on record"]
        : described,
    evicts: setTaints.some(({ effect }) => effect === "NoExecute"),
    patch: {
      metadata: {
        labels: Object.fromEntries([...setLabels, ...droppedLabels.map((key) => [key, null] as const)]),
        annotations: { [managedAnnotation]: managed.join(",") || null },
      },
      spec: { ...identified, taints: [...node.taints.filter((taint) => !droppedTaints.includes(taint)), ...setTaints] },
    },
  };
}
