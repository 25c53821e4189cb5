import { Option, type Command } from "@commander-js/extra-typings";
import { parseDuration } from "../spec/values.ts";
import * as flag from "./flags.ts";

const commands = async () => (await import("./commands/cluster.ts")).expose;

const viaFlag = (description: string) =>
  new Option("--via <way>", description).choices(["istio", "gateway-api"] as const);

export function addExposeCommands(program: Command, signal: AbortSignal): void {
  const command = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .requiredOption("--service <name>", "the API server's Service, with port 443")
      .requiredOption("-n, --namespace <name>", "its namespace")
      .option("--kubeconfig <file>", "of the cluster with the gateway (default: as kubectl)")
      .option("--context <name>", "a context in it")
      .option("--timeout <duration>", "how long to wait (default: 1m)", flag.parsed(parseDuration))
      .addOption(flag.outputFlag())
      .addOption(flag.verboseFlag());

  program.commandsGroup("Many API servers behind one address:");
  const expose = command("expose", "route a host name to an API server by SNI, with TLS unbroken")
    .addOption(viaFlag("what runs the gateway").makeOptionMandatory())
    .requiredOption("--host <name>", "a name that clients dial; may be repeated", flag.listed)
    .option("--dry-run", "print the objects, with no cluster")
    .optionsGroup("With --via gateway-api:")
    .option("--gateway <namespace/name[/listener]>", "the Gateway to attach to")
    .optionsGroup("With --via istio:")
    .option("--gateway-namespace <name>", "where the ingress gateway runs (default: istio-ingress)")
    .option("--gateway-label <key=value>", "of its pods; may be repeated (default: istio=ingressgateway)", flag.listed)
    .option("--proxy-cluster-ip <ip>", "also route PROXY connections for this address")
    .option("--namespace-uid <uid>", "of the namespace, which owns that filter (default: looked up)")
    .option("--proxy-filter-name <name>", "of that filter (default: the namespace's)")
    .option("--proxy-listener", "add the shared PROXY listener on port 8443, which must stay private")
    .action(async (flags) => (await commands()).expose({ ...flags, signal }));

  const unexpose = command("unexpose", "remove all that expose wrote for a Service")
    .addOption(viaFlag("only this way's objects"))
    .addOption(flag.dryRunFlag())
    .action(async (flags) => (await commands()).unexpose({ ...flags, signal }));
  // The line that exposed a Service also withdraws it.
  for (const { flags, long } of expose.options) {
    if (!unexpose.options.some((own) => own.long === long)) unexpose.addOption(new Option(flags).hideHelp());
  }
}
