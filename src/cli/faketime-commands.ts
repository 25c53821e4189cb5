import type { Command } from "@commander-js/extra-typings";
import { parsePort } from "../spec/addresses.ts";
import * as flag from "./flags.ts";
import { say } from "./output.ts";
import { keepHeapSmall } from "./small-heap.ts";

const commands = () => import("./commands/faketime.ts");

export function addFaketimeCommands(program: Command, signal: AbortSignal): void {
  program.commandsGroup("On any cluster:");
  const faketime = program.command("faketime").description("give pods a fake clock");
  const onCluster = (name: string, description: string) =>
    faketime
      .command(name)
      .description(description)
      .option("--kubeconfig <file>", "(default: $KUBECONFIG, ~/.kube/config, or the pod's service account)")
      .option("--context <name>", "(default: the current one)")
      .option("--verbose", "show stack traces");
  const withResult = (name: string, description: string) => onCluster(name, description).addOption(flag.outputFlag());
  const onNamespace = (name: string, description: string) =>
    withResult(name, description).requiredOption("-n, --namespace <name>", "the namespace");
  const changing = (name: string, description: string) =>
    onNamespace(name, description)
      .option("--restart", "roll the workloads whose pods began without a fake clock")
      // So that a time may start with a minus. A mistyped flag is still refused, as one argument too many.
      .allowUnknownOption();
  const initImageHelp = "an image with sh, base64 and gzip, for each pod's init container";

  withResult("install", "deploy and register the webhook, or bring it up to date")
    .option("--image <image>", "an image with Node 20 or later (default: node:22-slim, or as it is)")
    .option("--init-image <image>", `${initImageHelp} (default: --image, else busybox:1.37)`)
    .option("--cluster-mode", "pods of a namespace that ask for the same date within 40 s share a clock")
    .option("--no-cluster-mode", "turn that off again")
    .option("--no-wait", "do not wait until it works")
    .action(async (flags) => (await commands()).install({ ...flags, signal }));
  withResult("uninstall", "remove the webhook, and every namespace's clock")
    .option("--no-wait", "do not wait until its namespace has gone")
    .action(async (flags) => (await commands()).uninstall({ ...flags, signal }));
  changing("set", "give all the pods of a namespace one clock")
    .argument("<time>", 'such as "2030-01-31 23:59:00", +2d, -7h20m40s or "+0 x10"')
    .action(async (time, flags) => (await commands()).set({ ...flags, signal }, time));
  changing("advance", "move a namespace's clock, in running pods too")
    .argument("<offset>", "such as 1d, 90 or -2h")
    .action(async (offset, flags) => (await commands()).advance({ ...flags, signal }, offset));
  onNamespace("unset", "put a namespace back on the real time").action(async (flags) =>
    (await commands()).unset({ ...flags, signal }),
  );
  withResult("status", "show the webhook and the namespaces' clocks")
    .option("-n, --namespace <name>", "only this namespace")
    .action(async (flags) => (await commands()).status({ ...flags, signal }));
  onCluster("serve", "run the webhook yourself")
    .option("--port <port>", "the port, or 0 for any", flag.portOrAny, 8443)
    .option("--address <address>", "the address to listen on (default: all)")
    .requiredOption("--tls-cert <file>", "the certificate, which is read again when it changes")
    .requiredOption("--tls-key <file>", "its key")
    .option("--tls-ca <file>", "what the API server is to trust (default: the certificate itself)")
    .option("--service-name <name>", "the Service in front of this server", "keeladm-faketime")
    .option("--service-namespace <name>", "its namespace", "keeladm-faketime")
    .option("--service-port <port>", "its port", flag.parsed(parsePort), 443)
    .option("--no-register", "do not register, and use no cluster unless --kubeconfig or --context names one")
    .option("--init-image <image>", `${initImageHelp} (default: busybox:1.37)`)
    .action(async ({ serviceName: name, serviceNamespace: namespace, servicePort: port, ...flags }) => {
      // Apart from the other commands, whose kubeconfig reader a server with no cluster need not hold in memory.
      const { serveFakeTime } = await import("../faketime/serve.ts");
      keepHeapSmall();
      await serveFakeTime({ ...flags, service: { name, namespace, port }, env: process.env, signal, log: say });
    });
}
