import type { NodeSummary, TextMap } from "../../clients/kube/objects.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import type { Pool, Taint } from "../../spec/cluster.ts";
import { controlPlaneRole, taintId } from "../../spec/resolve.ts";
import { formatTaint } from "../../spec/values.ts";

/** Lists the labels and taints that keeladm put on a Node, so that it removes those and nobody else's. */
const managedAnnotation = "keeladm/managed";

export interface LabelChanges {
  readonly isDue: boolean;
  readonly values: readonly Difference[];
  /** A taint is added that pods cannot stay under. */
  readonly evicts: boolean;
  readonly patch: () => { readonly metadata: object; readonly spec: object };
}

export function labelChanges(
  pool: Pick<Pool, "role" | "labels" | "taints">,
  node: Pick<NodeSummary, "labels" | "annotations" | "taints" | "providerID">,
  providerID?: string,
): LabelChanges {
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
  const taintValue = (taints: readonly Taint[], id: string): string | undefined =>
    taints.filter((taint) => taintId(taint) === id).map(({ value = "" }) => value)[0];
  const values = [
    ...(identified ? [{ path: "provider ID", from: undefined, to: providerID }] : []),
    ...setLabels.map(([key, to]) => ({ path: `label ${key}`, from: current.get(key), to })),
    ...droppedLabels.map((key) => ({ path: `label ${key}`, from: current.get(key), to: undefined })),
    ...[...new Set([...droppedTaints, ...setTaints].map(taintId))].map((id) => ({
      path: `taint ${id}`,
      from: taintValue(droppedTaints, id),
      to: taintValue(setTaints, id),
    })),
  ];
  return {
    isDue: values.length > 0 || recorded !== managed.join(","),
    values,
    evicts: setTaints.some(({ effect }) => effect === "NoExecute"),
    patch: () => ({
      metadata: {
        labels: Object.fromEntries([...setLabels, ...droppedLabels.map((key) => [key, null] as const)]),
        annotations: { [managedAnnotation]: managed.join(",") || null },
      },
      spec: { ...identified, taints: [...node.taints.filter((taint) => !droppedTaints.includes(taint)), ...setTaints] },
    }),
  };
}

export const labelsReason = (values: readonly Difference[]): string =>
  `its labels and taints are not ${values.length > 0 ? "as its pool says" : "on record"}`;
