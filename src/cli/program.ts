import { Command, Option } from "@commander-js/extra-typings";
import { parseDestination, parseEndpoint, parseUser } from "../spec/addresses.ts";
import { parseImageRepository, parseUrl } from "../spec/artifact-values.ts";
import type { SshSettings } from "../spec/cluster.ts";
import {
  defaultKubernetesVersion,
  parseCount,
  parseDuration,
  parseName,
  parsePath,
  parseVersion,
} from "../spec/values.ts";
import { addBackupCommands } from "./backup-commands.ts";
import { addCompletionCommands } from "./completion.ts";
import { formatExamples } from "./examples.ts";
import { addExposeCommands } from "./expose-commands.ts";
import { addFaketimeCommands } from "./faketime-commands.ts";
import * as flag from "./flags.ts";
import { clusterCommand, subcommand } from "./subcommands.ts";
import { addUpkeepCommands } from "./upkeep-commands.ts";

// Each command's code is loaded when it runs, so that `validate` and `--help` start at once.
const file = () => import("./commands/file.ts");
const cluster = () => import("./commands/cluster.ts");

function sshIn({
  user,
  identityFile,
  jumpHost,
  knownHostsFile,
  sshConfigFile,
}: SshSettings & { sshConfigFile?: string }): SshSettings {
  return { user, identityFile, jumpHost, knownHostsFile, configFile: sshConfigFile };
}

export function createProgram(version: string, signal: AbortSignal): Command {
  const program = new Command("keeladm")
    .description("One file and one command turn servers into a highly available, plain kubeadm cluster.")
    .version(version)
    .addHelpText("afterAll", ({ command }) => formatExamples(command))
    .exitOverride()
    .showSuggestionAfterError();
  const command = (name: string, description: string, parent: Command = program) =>
    subcommand(parent, name, description);
  const onCluster = (name: string, description: string, parent: Command = program) =>
    clusterCommand(parent, name, description);

  const overSsh = (name: string, description: string, parent?: Command) =>
    command(name, description, parent)
      .option("--user <user>", "the SSH user", flag.parsed(parseUser))
      .option("-i, --identity-file <file>", "the private key", flag.parsed(parsePath))
      .option("-J, --jump-host <host>", "[user@]host[:port] of a bastion", flag.parsed(parseDestination))
      .option("--known-hosts-file <file>", "in place of OpenSSH's own", flag.parsed(parsePath))
      .option("--ssh-config-file <file>", "in place of ~/.ssh/config", flag.parsed(parsePath));

  program.commandsGroup("On this machine:");
  command("up", "make or change a cluster on this Linux machine")
    .addOption(flag.localNameFlag())
    .option("--control-planes <count>", "how many control planes (default: 1, or as it is)", flag.parsed(parseCount))
    .option(
      "--hosted-on <name>",
      "run the control planes as pods in this cluster, which `up` has made",
      flag.parsed(parseName),
    )
    .option("--workers <count>", "how many workers (default: 1, or as it is)", flag.parsed(parseCount))
    .option(
      "--kubernetes-version <version>",
      `(default: ${defaultKubernetesVersion}, or as it is)`,
      flag.parsed(parseVersion),
    )
    .addOption(flag.fromFlag("upstream if that can be reached, or as it is"))
    .option("--mirror <url>", "the file's artifacts.mirror", flag.parsed(parseUrl))
    .option("--image-repository <name>", "the file's artifacts.imageRepository", flag.parsed(parseImageRepository))
    .option("--vm", "make virtual machines, each with its own kernel, in place of containers")
    .option("--route-out", "let the hosts reach what this machine reaches")
    .option("--install-tools", "first install missing programs with apt-get")
    .addOption(flag.pruneFlag())
    .addOption(flag.yesFlag())
    .addOption(flag.confirmFlag())
    .addOption(flag.drainTimeoutFlag())
    .addOption(flag.unmanagedPodsFlag())
    .addOption(flag.traceFlag())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await cluster()).local.up({ ...flags, signal }));
  command("down", "remove a cluster that `up` made, with all its data")
    .addOption(flag.localNameFlag())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await cluster()).local.down({ ...flags, signal }));
  command("list", "list the clusters on this machine").action(async (flags) =>
    (await cluster()).local.list({ ...flags, signal }),
  );

  program.commandsGroup("The cluster file:");
  command("init", "write a commented cluster file")
    .requiredOption("--control-plane <hosts>", "[user@]host[:port] or FIRST-LAST, separated by commas", flag.listed)
    .option("--worker <hosts>", "the same, for workers", flag.listed)
    .option("--name <name>", "the cluster's name", flag.parsed(parseName), "prod")
    .option(
      "--kubernetes-version <version>",
      "the version to install",
      flag.parsed(parseVersion),
      defaultKubernetesVersion,
    )
    .option("-f, --file <file>", "where to write it, or - for standard output", "cluster.yaml")
    .option("--force", "replace a file that exists")
    .action(async (flags) => (await file()).init({ ...flags, signal }));
  onCluster("validate", "check a cluster file, with no network").action(async (flags) =>
    (await file()).validate({ ...flags, signal }),
  );
  command("schema", "print the file's JSON Schema").action(async () => (await file()).schema());
  onCluster("render", "write each node's kubeadm file and command, with no network")
    .requiredOption("--out <folder>", "where to write them", flag.parsed(parsePath))
    .action(async (flags) => (await cluster()).render.render({ ...flags, signal }));

  command("bundle", "write one file with all that an offline install needs")
    .requiredOption("--out <file>", "the file to write", flag.parsed(parsePath))
    .option("-f, --file <file>", "a cluster file, for its version, its artifacts and its add-ons")
    .option("--kubernetes-version <version>", "(default: the file's)", flag.parsed(parseVersion))
    .addOption(flag.fromFlag("the file's, or upstream"))
    .option("--os <systems>", "whose packages go in, as debian-13; or none (default: this machine's)", flag.listed)
    .addOption(new Option("--arch <architecture>", "(default: this machine's)").choices(["amd64", "arm64"] as const))
    .option("--image <names>", "more images for every node", flag.listed)
    .action(async (flags) => (await cluster()).bundle.bundle({ ...flags, signal }));

  program.commandsGroup("Changing a cluster:");
  onCluster("plan", "show what apply would do, and change nothing")
    .addOption(flag.pruneFlag())
    .addOption(flag.concurrencyFlag())
    .addOption(flag.unmanagedPodsFlag())
    .option("--check", "exit with status 3 if there is anything to do")
    .option("--out <file>", "save the plan, for `apply --plan`", flag.parsed(parsePath))
    .action(async (flags) => (await cluster()).converge.plan({ ...flags, signal }));
  onCluster("apply", "create, grow, repair, reconfigure or upgrade")
    .option("--plan <file>", "run this saved plan, and nothing else", flag.parsed(parsePath))
    .addOption(flag.pruneFlag())
    .addOption(flag.yesFlag())
    .addOption(flag.confirmFlag())
    .addOption(flag.drainTimeoutFlag())
    .addOption(flag.unmanagedPodsFlag())
    .addOption(flag.concurrencyFlag())
    .addOption(flag.traceFlag())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await cluster()).converge.apply({ ...flags, signal }));
  onCluster("replace", "accept a reinstalled host's new SSH key, and join it again")
    .argument("<node>")
    .addOption(flag.yesFlag())
    .addOption(flag.drainTimeoutFlag())
    .addOption(flag.unmanagedPodsFlag())
    .addOption(flag.dryRunFlag())
    .action(async (node, flags) => (await cluster()).dayTwo.replace({ ...flags, signal }, node));
  onCluster("destroy", "reset the hosts, and delete the machines that keeladm made")
    .option("--confirm <name>", "the cluster's name (required)")
    .option("--delete-volumes", "also delete the cluster's data volumes in OpenStack")
    .addOption(flag.yesFlag().hideHelp())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await cluster()).converge.destroy({ ...flags, signal }));
  overSsh("adopt", "print a cluster file for a cluster that plain kubeadm made")
    .argument("<host>", "[user@]host[:port] of one of its control planes")
    .option("--name <name>", "the name to give the cluster", flag.parsed(parseName))
    .action(async (host, flags) => (await cluster()).dayTwo.adopt({ ...flags, ssh: sshIn(flags), signal }, host));

  program.commandsGroup("Using a cluster:");
  onCluster("status", "show nodes, etcd and certificates")
    .option("--check", "exit with status 3 unless the cluster is healthy")
    .action(async (flags) => (await cluster()).status.status({ ...flags, signal }));
  const kubeconfig = onCluster("kubeconfig", "issue a kubeconfig, and print it or merge it into your own")
    .option("--merge", "merge it into $KUBECONFIG or ~/.kube/config")
    .option("--user <name>", "act as this user, and not as an administrator")
    .option("--group <name>", "a group of that user; may be repeated", flag.repeated)
    .option("--ttl <duration>", "how long it lasts (default: a year, or 24h with --user)", flag.parsed(parseDuration))
    .option("--server <host:port>", "the address to dial, such as that of `keeladm proxy`", flag.parsed(parseEndpoint))
    .action(async (flags) => (await cluster()).kubeconfig.kubeconfig({ ...flags, signal }));
  // A flag that both have goes to the parent, wherever it stands.
  onCluster("list", "show the kubeconfigs that are still valid", kubeconfig).action(async () =>
    (await cluster()).kubeconfig.list({ ...kubeconfig.opts(), signal }),
  );
  onCluster("revoke", "revoke a kubeconfig, so that it loses its permissions", kubeconfig)
    .argument("<id>", "from `kubeconfig list`, or its user in the audit log")
    .addOption(flag.dryRunFlag())
    .action(async (id, { dryRun }) =>
      (await cluster()).kubeconfig.revoke({ ...kubeconfig.opts(), dryRun, signal }, id),
    );
  onCluster("proxy", "serve the API on a local port, through SSH")
    .option("--port <port>", "the port on 127.0.0.1, or 0 for any", flag.portOrAny, 6443)
    .action(async (flags) => (await cluster()).dayTwo.proxy({ ...flags, signal }));
  onCluster("exec", "run a command as root on hosts")
    .argument("<program>", "put -- before it")
    .argument("[arguments...]")
    .option("--pool <name>", "only this pool's hosts", flag.listed)
    .option("--node <name>", "only this node", flag.listed)
    .addOption(flag.concurrencyFlag())
    .action(async (name, args, flags) => (await cluster()).exec.exec({ ...flags, signal }, [name, ...args]));
  const image = program.command("image").description("put images on the nodes");
  onCluster("load", "import a Docker or OCI archive on the nodes", image)
    .argument("<archive>", "as `docker save` writes it, gzipped or not; or - for standard input")
    .option("--pool <name>", "only this pool's nodes", flag.listed)
    .addOption(flag.concurrencyFlag())
    .addOption(flag.dryRunFlag())
    .action(async (path, flags) => (await cluster()).image.load({ ...flags, signal }, path));
  const joinInfo = program.command("join-info").description("print credentials for a plain kubeadm join, as JSON");
  onCluster("create", "create a bootstrap token, and print the credentials", joinInfo)
    .option("--control-plane", "also upload the cluster's keys, encrypted, for two hours")
    .option("--ttl <duration>", "how long the token lasts (default: 1h)", flag.parsed(parseDuration))
    .action(async (flags) => (await cluster()).joinInfo.create({ ...flags, signal }));
  command("parse", "read the credentials from kubeadm's output", joinInfo)
    .argument("[file]", "or - for standard input", "-")
    .action(async (path) => (await cluster()).joinInfo.parse(path));
  onCluster("user-data", "print cloud-init data with which a worker joins by itself")
    .requiredOption("--pool <name>", "a selfJoin pool")
    .option("--ttl <duration>", "for how long machines can join with it (default: 1h)", flag.parsed(parseDuration))
    .action(async (flags) => (await cluster()).userData.userData({ ...flags, signal }));
  const machine = program.command("machine").description("read a Cluster API or OpenShift Machine");
  command("ip", "print a Machine's address", machine)
    .argument("<file>", "or - for standard input")
    .action(async (path, flags) => (await cluster()).machine.ip({ ...flags, signal }, path));
  overSsh("kubeconfig", "print the kubeconfig of a Machine's cluster, read over SSH", machine)
    .argument("<file>", "or - for standard input")
    .action(async (path, flags) => (await cluster()).machine.kubeconfig({ ...flags, ssh: sshIn(flags), signal }, path));
  onCluster("diagnose", "gather logs and state from every host, with secrets removed")
    .requiredOption("--out <file>", "the .tar.gz to write")
    .action(async (flags) => (await cluster()).dayTwo.diagnose({ ...flags, signal }));

  program.commandsGroup("Keeping it safe:");
  addBackupCommands(program, signal);
  const certs = program.command("certs").description("check or renew the certificates");
  onCluster("check", "show when each certificate expires", certs).action(async (flags) =>
    (await cluster()).dayTwo.certsCheck({ ...flags, signal }),
  );
  onCluster("renew", "renew the certificates, one control plane at a time", certs)
    .addOption(flag.yesFlag())
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await cluster()).dayTwo.certsRenew({ ...flags, signal }));

  addUpkeepCommands(program, signal);
  addExposeCommands(program, signal);
  addFaketimeCommands(program, signal);

  program.commandsGroup("On a node:");
  const agent = program.command("agent").description("the node agent");
  command("bootstrap", "turn a bootstrap token into the kubelet's bootstrap kubeconfig", agent)
    .option("--root <folder>", "what every path is below", flag.parsed(parsePath), "/")
    .action(async (flags) => (await import("./commands/agent.ts")).agentBootstrap({ ...flags, signal }));
  agent
    .command("run")
    .description("keep this node's API balancer, routes, certificates and kubelet in order")
    .action(async () => (await import("./commands/agent.ts")).agentRun({ signal }));
  addCompletionCommands(program);
  return program;
}
