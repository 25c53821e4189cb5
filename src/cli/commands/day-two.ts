import { exitStatus } from "../../errors.ts";
import { adopt as adoptCluster, type AdoptOptions } from "../../operations/adopt.ts";
import { checkCertificates, renewCertificates } from "../../operations/certificates.ts";
import { diagnose as diagnoseCluster } from "../../operations/diagnose.ts";
import { proxy as proxyApi } from "../../operations/proxy.ts";
import { replace as replaceNode } from "../../operations/replace.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation, type Invocation } from "../invocation.ts";
import { counted, print, printResult, say, table, warn } from "../output.ts";
import { change, printApplied, printChanges, type ChangeFlags } from "./converge.ts";
import { formatDaysLeft } from "./status.ts";

export async function replace(flags: ChangeFlags, node: string): Promise<void> {
  const { name, result } = await change(flags, (cluster, options) => replaceNode(cluster, node, options));
  printApplied(flags, name, result);
}

export async function certsCheck(flags: ClusterInvocation): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => checkCertificates(cluster, options));
  const rows = result.certificates.map(({ node, name, expires, daysLeft }) => [
    node,
    name,
    expires,
    formatDaysLeft(daysLeft),
  ]);
  const expired = result.certificates.filter(({ daysLeft }) => daysLeft < 0);
  const problems = [
    ...result.unreachable,
    ...expired.map(({ node, name }) => ({ host: node, message: `${name} has expired` })),
  ];
  printResult(flags.output, { ...result, problems }, () =>
    table([["NODE", "CERTIFICATE", "EXPIRES", "LEFT"], ...rows]),
  );
  for (const { host, message } of result.unreachable) say(`${host}: ${message}`);
  if (problems.length > 0) process.exitCode = exitStatus.failed;
}

export async function certsRenew(flags: ChangeFlags): Promise<void> {
  const { result } = await change(flags, renewCertificates);
  printChanges(flags, result, () => `Renewed the certificates of ${counted(result.actions.length, "control plane")}.`);
}

export async function proxy(flags: ClusterInvocation & { readonly port: number }): Promise<void> {
  const cluster = await clusterOf(flags);
  const onListening = (port: number): void => {
    const server = `127.0.0.1:${port}`;
    if (flags.output === "json") print(JSON.stringify({ server }));
    else
      print(
        `The API of ${cluster.name} is on ${server} until you press Ctrl-C. For a kubeconfig: keeladm kubeconfig --server ${server}`,
      );
  };
  await interactively(flags, (options) => proxyApi(cluster, { ...options, port: flags.port, onListening }));
}

export async function diagnose(flags: ClusterInvocation & { readonly out: string }): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => diagnoseCluster(cluster, flags.out, options));
  for (const { host, message } of result.unreachable) warn(`${host}: ${message}`);
  printResult(
    flags.output,
    result,
    () => `Saved the logs and state of ${counted(result.nodes.length, "host")} in ${result.path}.`,
  );
}

export async function adopt(flags: Invocation & AdoptOptions, host: string): Promise<void> {
  const result = await interactively(flags, (options) => adoptCluster(host, { ...flags, ...options }));
  for (const text of result.notExpressed) warn(text);
  printResult(flags.output, result, () => result.file.trimEnd());
}
