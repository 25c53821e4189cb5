import { UsageError } from "../../errors.ts";
import { backup as backUp } from "../../operations/backups/backup.ts";
import { listBackups, type BackupList } from "../../operations/backups/list.ts";
import { restore as restoreFrom } from "../../operations/backups/restore.ts";
import { recover as recoverFrom } from "../../operations/recover.ts";
import { formatBytes } from "../../sizes.ts";
import { ProblemsError } from "../../state/problem.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printResult, table } from "../output.ts";
import { change, printChanges, type ChangeFlags } from "./converge.ts";

interface BackupFlags extends ClusterInvocation {
  readonly out?: string | undefined;
  readonly recipient?: readonly string[] | undefined;
}

export async function backup({ out, recipient: recipients, ...flags }: BackupFlags): Promise<void> {
  if (out === undefined) throw new UsageError("give the file to write as --out FILE, or run `keeladm backup list`");
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => backUp(cluster, out, { ...options, recipients }));
  const advice = result.encrypted
    ? "Only the recipients' keys can open it."
    : "It holds the cluster's keys and every Secret: keep it safe.";
  printResult(flags.output, result, () => `Saved ${cluster.name} in ${result.path}. ${advice}`);
}

function formatList({ backups }: BackupList): string {
  const rows = backups.map(({ name, createdAt, bytes, node, hasKeys, history }) => [
    name,
    createdAt.replace(/\.\d+Z$/, "Z"),
    formatBytes(bytes),
    node ?? "S3",
    !hasKeys ? "no keys of its own" : history === "other" ? "of another cluster or generation" : "",
  ]);
  return rows.length === 0 ? "No backups were found." : table([["NAME", "TAKEN", "SIZE", "WHERE", "NOTE"], ...rows]);
}

export async function list({ out, recipient, ...flags }: BackupFlags): Promise<void> {
  if (out ?? recipient) throw new UsageError("`keeladm backup list` takes neither --out nor --recipient");
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => listBackups(cluster, options));
  printResult(flags.output, result, () => formatList(result));
  if (result.problems.length > 0) throw new ProblemsError("the list is not whole:", result.problems);
}

interface RestoreFlags extends ChangeFlags {
  readonly identity?: string | undefined;
  readonly inPlace?: boolean | undefined;
}

export async function restore(flags: RestoreFlags, from: string): Promise<void> {
  const { identity: identityFile, inPlace } = flags;
  const { name, result } = await change(flags, (cluster, options) =>
    restoreFrom(cluster, from, { ...options, identityFile, inPlace }),
  );
  printChanges(flags, result, () => `Restored ${name} from ${from}.`);
}

export async function recover(flags: ChangeFlags & { readonly from: string }): Promise<void> {
  const { name, result } = await change(flags, (cluster, options) => recoverFrom(cluster, flags.from, options));
  const next = "Next, list the control planes that the cluster should have, and run `keeladm apply --prune`.";
  printChanges(flags, result, () => `${name} serves again, from ${flags.from} alone. ${next}`);
}
