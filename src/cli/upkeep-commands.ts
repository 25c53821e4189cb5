import type { Command } from "@commander-js/extra-typings";
import { parseCount, parseDuration } from "../spec/values.ts";
import * as flag from "./flags.ts";
import { clusterCommand } from "./subcommands.ts";

const commands = async () => (await import("./commands/cluster.ts")).upkeep;

const keys = {
  ca: "replace the CAs of the cluster, of etcd and of the front proxy",
  "service-account-key": "replace the key that signs the service accounts' tokens",
  "secrets-key": "replace the key that encrypts the Secrets",
} as const;

export function addUpkeepCommands(program: Command, signal: AbortSignal): void {
  const draining = (name: string, description: string) =>
    clusterCommand(program, name, description)
      .addOption(flag.yesFlag())
      .addOption(flag.drainTimeoutFlag())
      .addOption(flag.unmanagedPodsFlag())
      .addOption(flag.dryRunFlag());
  const rebooting = (name: string, description: string) =>
    draining(name, description)
      .option("--pool <name>", "only this pool's nodes", flag.listed)
      .option("--node <name>", "only this node", flag.listed)
      .option(
        "--timeout <duration>",
        "how long a host may take to come back (default: 15m)",
        flag.parsed(parseDuration),
      );

  program.commandsGroup("Looking after it:");
  rebooting("reboot", "drain and reboot the nodes in turn")
    .option("--if-required", "only the hosts whose packages ask for it")
    .action(async (flags) => (await commands()).reboot({ ...flags, signal }));
  rebooting("patch", "upgrade the hosts' packages, and reboot those that need it").action(async (flags) =>
    (await commands()).patch({ ...flags, signal }),
  );
  draining("drain", "move the pods off a node, for work by hand")
    .argument("<node>")
    .action(async (node, flags) => (await commands()).drain({ ...flags, signal }, node));
  clusterCommand(program, "uncordon", "let a drained node take pods again")
    .argument("<node>")
    .addOption(flag.dryRunFlag())
    .action(async (node, flags) => (await commands()).uncordon({ ...flags, signal }, node));
  program
    .command("ssh")
    .description("open a shell on a node")
    .argument("<node>")
    .addOption(flag.fileFlag())
    .addOption(flag.nameFlag())
    .addOption(flag.verboseFlag())
    .action(async (node, flags) => (await commands()).ssh({ ...flags, output: "text", signal }, node));
  clusterCommand(program, "logs", "print a log from a node, with no need of the API")
    .argument("<node>")
    .argument("[source]", "a unit, or a container of kube-system such as etcd (default: kubelet)")
    .option("--follow", "go on with new lines, until Ctrl-C")
    .option("--lines <count>", "how many of the last lines (default: 200)", flag.parsed(parseCount))
    .action(async (node, source, flags) => (await commands()).logs({ ...flags, signal }, node, source));

  const rotate = program.command("rotate").description("replace a key while the cluster serves");
  for (const [key, description] of Object.entries(keys)) {
    clusterCommand(rotate, key, description)
      .addOption(flag.yesFlag())
      .addOption(flag.dryRunFlag())
      .action(async (flags) => (await commands()).rotate({ ...flags, signal }, key as keyof typeof keys));
  }

  const etcd = program.command("etcd").description("look at etcd, or shrink its files");
  clusterCommand(etcd, "status", "show each member's size, quota, lag and alarm").action(async (flags) =>
    (await commands()).etcdStatus({ ...flags, signal }),
  );
  clusterCommand(etcd, "defrag", "defragment one member at a time, the leader last")
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await commands()).etcdDefrag({ ...flags, signal }));
}
