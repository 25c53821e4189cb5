import { loadImage } from "../../operations/image/load.ts";
import { interactively, type ConsentFlags } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { counted } from "../output.ts";
import { printChanges } from "./converge.ts";

interface Flags extends ClusterInvocation, Pick<ConsentFlags, "dryRun"> {
  readonly pool?: readonly string[] | undefined;
}

export async function load(flags: Flags, path: string): Promise<void> {
  const [cluster, { pool: pools, dryRun }] = [await clusterOf(flags), flags];
  const result = await interactively(flags, (options) => loadImage(cluster, path, { ...options, pools, dryRun }));
  printChanges(flags, result, () => `Loaded ${result.images.join(", ")} on ${counted(result.actions.length, "node")}.`);
}
