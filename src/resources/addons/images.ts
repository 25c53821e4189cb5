import type { HelmChart } from "../../spec/cluster.ts";

const containerLists = new Set(["containers", "initContainers", "ephemeralContainers"]);

/** The images of every pod template in some objects, whatever their kinds. */
export function imagesIn(value: unknown, key = ""): string[] {
  if (typeof value !== "object" || value === null) return [];
  if (Array.isArray(value)) return value.flatMap((item) => imagesIn(item, key));
  const { image } = value as { image?: unknown };
  if (containerLists.has(key) && typeof image === "string") return [image];
  return Object.entries(value).flatMap(([name, child]) => imagesIn(child, name));
}

const calicoParts =
  "node cni typha kube-controllers apiserver csi node-driver-registrar pod2daemon-flexvol goldmane whisker whisker-backend";

/** Calico's chart holds only an operator, which starts the rest. */
export function imagesOfCalico({ version }: HelmChart): string[] {
  return calicoParts.split(" ").map((part) => `quay.io/calico/${part}:${version}`);
}
