import { exitStatus } from "../../errors.ts";
import { status as statusOf, type EtcdStatus, type HostedStatus, type Status } from "../../operations/status.ts";
import type { BackupStatus } from "../../resources/backups/health.ts";
import { describeProblem } from "../../state/problem.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { counted, printResult, table } from "../output.ts";

function formatPods({ namespace, pods, certificateDaysLeft }: HostedStatus, etcd: EtcdStatus | null): string {
  const rows = pods.map(({ name, ready, node, version }) => [
    name,
    ready ? "Ready" : "NotReady",
    node ?? "",
    version,
    voteOf(etcd?.members.find((member) => member.name === name)),
    formatDaysLeft(certificateDaysLeft),
  ]);
  return table([[`POD IN ${namespace}`, "STATUS", "ON", "VERSION", "ETCD", "CERTIFICATES"], ...rows]);
}

function voteOf(member: EtcdStatus["members"][number] | undefined): string {
  if (!member) return "";
  if (!member.healthy) return "down";
  return member.leader ? "leader" : member.voting ? "voter" : "learner";
}

export const formatDaysLeft = (days: number | null): string =>
  days === null ? "" : days < 0 ? "expired" : counted(days, "day");

export function formatNodes({ nodes, etcd, apiAnswers, hosted }: Status): string {
  const rows = nodes.map(({ name, ready, role, address, version, certificateDaysLeft, agent }) => {
    return [
      name,
      ready ? "Ready" : apiAnswers ? "NotReady" : "Unknown",
      role,
      address ?? "",
      version ?? "",
      voteOf(etcd?.members.find((member) => member.address === address)),
      formatDaysLeft(certificateDaysLeft),
      agent ? `${agent.alive ? "alive" : "silent"} ${agent.applied ?? ""}` : "",
    ];
  });
  const ofNodes = table([["NODE", "STATUS", "ROLE", "ADDRESS", "VERSION", "ETCD", "CERTIFICATES", "AGENT"], ...rows]);
  return hosted ? [formatPods(hosted, etcd), ...(rows.length > 0 ? [ofNodes] : [])].join("\n\n") : ofNodes;
}

function formatEtcd({ members, failuresTolerated }: EtcdStatus): string {
  const outlook =
    failuresTolerated < 0 ? "has lost its quorum" : `can take ${counted(failuresTolerated, "more failure")}`;
  return `etcd has ${counted(members.filter(({ voting }) => voting).length, "voting member")}, and ${outlook}.`;
}

function formatBackups({ last, failure, overdue }: BackupStatus): string[] {
  return [
    last ? `The last backup in S3 is ${last.name}.` : "There is no backup in S3 yet.",
    // Once one is overdue, the verdict gives the cause.
    ...(failure && !overdue ? [`The last try failed ${failure}`] : []),
  ];
}

export async function status(flags: ClusterInvocation & { readonly check?: boolean | undefined }): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => statusOf(cluster, options));
  const verdict = result.healthy
    ? [`${result.name} is healthy.`]
    : [`${result.name} is not healthy:`, ...result.problems.map((problem) => `  ${describeProblem(problem)}`)];
  const { etcd, backups } = result;
  const summary = [...(etcd ? [formatEtcd(etcd)] : []), ...(backups ? formatBackups(backups) : [])];
  printResult(flags.output, result, () => [formatNodes(result), "", ...summary, ...verdict].join("\n"));
  if (flags.check && !result.healthy) process.exitCode = exitStatus.workFound;
  else if (!result.apiAnswers) process.exitCode = exitStatus.failed;
}
