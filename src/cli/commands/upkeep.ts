import { exitStatus } from "../../errors.ts";
import * as operations from "../../operations/upkeep/index.ts";
import { openShell } from "../../operations/upkeep/shell.ts";
import { formatBytes } from "../../sizes.ts";
import { describeProblem } from "../../state/problem.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { counted, print, printResult, say, table } from "../output.ts";
import { change, printChanges, type ChangeFlags } from "./converge.ts";

async function changeAndCount(
  flags: ChangeFlags,
  operation: Parameters<typeof change>[1],
  summarise: (count: (kinds: RegExp) => number) => string,
): Promise<void> {
  const { result } = await change(flags, operation);
  printChanges(flags, result, () => summarise((kinds) => result.actions.filter(({ kind }) => kinds.test(kind)).length));
}

interface MaintenanceFlags extends ChangeFlags {
  readonly pool?: readonly string[] | undefined;
  readonly node?: readonly string[] | undefined;
  readonly timeout?: number | undefined;
  readonly ifRequired?: boolean | undefined;
}

const choicesIn = ({
  pool: pools,
  node: nodes,
  timeout: rebootSeconds,
  ifRequired,
}: MaintenanceFlags): operations.RebootOptions => ({
  pools,
  nodes,
  rebootSeconds,
  ifRequired,
});

export const reboot = (flags: MaintenanceFlags): Promise<void> =>
  changeAndCount(
    flags,
    (cluster, options) => operations.reboot(cluster, { ...options, ...choicesIn(flags) }),
    (count) => `Rebooted ${counted(count(/^reboot-/), "node")}.`,
  );

export const patch = (flags: MaintenanceFlags): Promise<void> =>
  changeAndCount(
    flags,
    (cluster, options) => operations.patch(cluster, { ...options, ...choicesIn(flags) }),
    (count) => `Patched ${counted(count(/^patch-/), "node")}, and rebooted ${count(/^reboot-/)}.`,
  );

export const drain = (flags: ChangeFlags, node: string): Promise<void> =>
  changeAndCount(
    flags,
    (cluster, options) => operations.drain(cluster, node, options),
    () => `Drained ${node}. It takes no new pods until \`keeladm uncordon ${node}\`.`,
  );

export const uncordon = (flags: ChangeFlags, node: string): Promise<void> =>
  changeAndCount(
    flags,
    (cluster, options) => operations.uncordon(cluster, node, options),
    () => `${node} takes new pods.`,
  );

const afterRotating: Record<operations.RotatedKey, string> = {
  ca: "Rotated the CAs. Get a new kubeconfig with `keeladm kubeconfig`, and take a new backup.",
  "service-account-key": "Rotated the key of the service accounts. Take a new backup.",
  "secrets-key": "Rotated the key of the Secrets. Take a new backup.",
};

export const rotate = (flags: ChangeFlags, key: operations.RotatedKey): Promise<void> =>
  changeAndCount(
    flags,
    (cluster, options) => operations.rotate(cluster, key, options),
    () => afterRotating[key],
  );

export const etcdDefrag = (flags: ChangeFlags): Promise<void> =>
  changeAndCount(flags, operations.defragmentEtcd, (count) =>
    count(/^defragment-/) > 0
      ? `Defragmented ${counted(count(/^defragment-/), "member")}.`
      : "No member has enough free space to gain by it.",
  );

export async function etcdStatus(flags: ClusterInvocation): Promise<void> {
  const cluster = await clusterOf(flags);
  const result = await interactively(flags, (options) => operations.etcdStatus(cluster, options));
  const size = (bytes: number | null): string => (bytes === null ? "" : formatBytes(bytes));
  const rows = result.members.map(
    ({ name, address, role, healthy, version, bytes, usedBytes, quotaBytes, lag, alarm }) => [
      name,
      address,
      healthy ? role : "down",
      version ?? "",
      ...[bytes, usedBytes, quotaBytes].map(size),
      `${lag ?? ""}`,
      alarm ?? "",
    ],
  );
  printResult(flags.output, result, () =>
    table([["MEMBER", "ADDRESS", "ROLE", "VERSION", "SIZE", "IN USE", "QUOTA", "LAG", "ALARM"], ...rows]),
  );
  for (const problem of result.problems) say([describeProblem(problem), problem.hint ?? []].flat().join(". "));
  if (result.problems.length > 0) process.exitCode = exitStatus.failed;
}

export async function ssh(flags: ClusterInvocation, node: string): Promise<void> {
  const cluster = await clusterOf(flags);
  process.exitCode = await interactively(flags, (options) => openShell(cluster, node, options));
}

interface LogsFlags extends ClusterInvocation {
  readonly follow?: boolean | undefined;
  readonly lines?: number | undefined;
}

export async function logs(flags: LogsFlags, node: string, source: string | undefined): Promise<void> {
  const [cluster, { follow, lines, output, signal }] = [await clusterOf(flags), flags];
  const kept: string[] = [];
  const onLine = output === "json" ? (line: string): void => void kept.push(line) : print;
  await interactively(flags, (options) =>
    operations.logs(cluster, node, { ...options, source, follow, lines, onLine }),
  ).catch((error: unknown) => {
    if (!(follow && signal.aborted)) throw error;
  });
  if (output === "json") printResult(output, { lines: kept }, String);
}
