import { backup as backUp } from "../../operations/backups/backup.ts";
import { restore as restoreFrom } from "../../operations/backups/restore.ts";
import { recover as recoverFrom } from "../../operations/recover.ts";
import { interactively, type ConsentFlags } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printResult } from "../output.ts";
import { changeOptions, printChanges, type DrainFlags } from "./converge.ts";

type Changing = ClusterInvocation & ConsentFlags;

export async function backup(flags: ClusterInvocation & { readonly out: string }): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => backUp(cluster, flags.out, options));
  printResult(
    flags.output,
    result,
    () => `Saved ${cluster.name} in ${result.path}. It holds the cluster's keys and every Secret: keep it safe.`,
  );
}

export async function restore(flags: Changing & DrainFlags, path: string): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) =>
    restoreFrom(cluster, path, changeOptions(cluster, flags, options)),
  );
  printChanges(flags, result, () => `Restored ${cluster.name} from ${path}.`);
}

export async function recover(flags: Changing & { readonly from: string }): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) =>
    recoverFrom(cluster, flags.from, changeOptions(cluster, flags, options)),
  );
  const next = "Next, list the control planes that the cluster should have, and run `keeladm apply --prune`.";
  printChanges(flags, result, () => `${cluster.name} serves again, from ${flags.from} alone. ${next}`);
}
