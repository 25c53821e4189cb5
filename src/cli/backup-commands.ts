import type { Command } from "@commander-js/extra-typings";
import * as flag from "./flags.ts";
import { clusterCommand } from "./subcommands.ts";

const commands = async () => (await import("./commands/cluster.ts")).backups;

export function addBackupCommands(program: Command, signal: AbortSignal): void {
  clusterCommand(program, "backup", "save etcd and the cluster's keys in one file")
    .requiredOption("--out <file>", "the file to write")
    .action(async (flags) => (await commands()).backup({ ...flags, signal }));
  clusterCommand(program, "restore", "rebuild wiped control planes from a backup")
    .argument("<backup>")
    .addOption(flag.yesFlag())
    .addOption(flag.drainTimeoutFlag())
    .addOption(flag.unmanagedPodsFlag())
    .addOption(flag.confirmFlag().hideHelp())
    .addOption(flag.dryRunFlag())
    .action(async (path, flags) => (await commands()).restore({ ...flags, signal }, path));
  clusterCommand(program, "recover", "rebuild etcd from one control plane, after losing its quorum")
    .requiredOption("--from <node>", "the control plane that is left")
    .addOption(flag.yesFlag())
    .addOption(flag.confirmFlag())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await commands()).recover({ ...flags, signal }));
}
