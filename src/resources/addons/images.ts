import { parseDocument } from "yaml";
import type { HelmChart } from "../../spec/cluster.ts";

const containerLists = new Set(["containers", "initContainers", "ephemeralContainers"]);

/** The images of every pod template in some objects, whatever their kinds. */
export function imagesIn(value: unknown, key = ""): string[] {
  if (typeof value !== "object" || value === null) return [];
  if (Array.isArray(value)) return value.flatMap((item) => imagesIn(item, key));
  const { image, "helperPod.yaml": helperPod } = value as Readonly<Record<string, unknown>>;
  // local-path-provisioner keeps the pod that makes and deletes its volumes as text in a ConfigMap.
  if (key === "data" && typeof helperPod === "string") return imagesIn(parseDocument(helperPod).toJS());
  if (containerLists.has(key) && typeof image === "string") return [image];
  return Object.entries(value).flatMap(([name, child]) => imagesIn(child, name));
}

const calicoParts =
  "node cni typha kube-controllers apiserver csi node-driver-registrar pod2daemon-flexvol goldmane whisker whisker-backend";

/** Calico's chart holds only an operator, which starts the rest. */
export function imagesOfCalico({ version }: HelmChart): string[] {
  return calicoParts.split(" ").map((part) => `quay.io/calico/${part}:${version}`);
}
