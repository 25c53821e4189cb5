import type { Command } from "@commander-js/extra-typings";
import * as flag from "./flags.ts";
import { clusterCommand } from "./subcommands.ts";

const commands = async () => (await import("./commands/cluster.ts")).backups;

export function addBackupCommands(program: Command, signal: AbortSignal): void {
  const backup = clusterCommand(program, "backup", "save etcd and the cluster's keys in one file")
    .option("--out <file>", "the file to write")
    .option("--recipient <key>", "encrypt it to this age key, or to those in this file; may be repeated", flag.repeated)
    .action(async (flags) => (await commands()).backup({ ...flags, signal }));
  // Its flags are also those of `backup`, which reads them first.
  clusterCommand(backup, "list", "list the backups in S3 and the snapshots on the control planes").action(async () =>
    (await commands()).list({ ...backup.opts(), signal }),
  );
  clusterCommand(program, "restore", "rebuild the control planes from a backup")
    .argument("<backup>", "a file, or a name from `keeladm backup list`")
    .option("--identity <file>", "the age key of an encrypted backup")
    .option("--in-place", "take a running cluster back, after saving its present state")
    .addOption(flag.yesFlag())
    .addOption(flag.drainTimeoutFlag())
    .addOption(flag.unmanagedPodsFlag())
    .addOption(flag.confirmFlag().hideHelp())
    .addOption(flag.dryRunFlag())
    .action(async (from, flags) => (await commands()).restore({ ...flags, signal }, from));
  clusterCommand(program, "recover", "rebuild etcd from one control plane, after losing its quorum")
    .requiredOption("--from <node>", "the control plane that is left")
    .addOption(flag.yesFlag())
    .addOption(flag.confirmFlag())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await commands()).recover({ ...flags, signal }));
}
