import { mapping, scalar } from "./schema-parts.ts";
import { parseCount, parseDuration } from "./values.ts";

export const backupsSchema = mapping({
  every: scalar(parseDuration).prefault("6h").describe("The time between etcd snapshots on each control plane"),
  keep: scalar(parseCount).prefault(8).describe("How many each control plane keeps; 0 turns them off"),
}).prefault({});
