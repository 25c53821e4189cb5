import { mkdir, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { parse } from "yaml";
import { mergeKubeconfig } from "../../clients/kube/kubeconfig.ts";
import { unlessMissing } from "../../errors.ts";
import { kubeconfig as kubeconfigOf } from "../../operations/kubeconfig.ts";
import { listKubeconfigs, revokeKubeconfig } from "../../operations/upkeep/kubeconfigs.ts";
import type { Endpoint } from "../../spec/cluster.ts";
import { describeKubeconfig } from "../../state/kubeconfigs.ts";
import { interactively, type ConsentFlags } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printResult, table } from "../output.ts";

interface Flags extends ClusterInvocation {
  readonly merge?: boolean | undefined;
  readonly user?: string | undefined;
  readonly group?: readonly string[] | undefined;
  readonly ttl?: number | undefined;
  readonly server?: Endpoint | undefined;
}

export async function kubeconfig(flags: Flags): Promise<void> {
  const { user, group: groups, ttl: ttlSeconds, server } = flags;
  const cluster = await clusterOf(flags);
  const text = await interactively(flags, (options) =>
    kubeconfigOf(cluster, { ...options, user, groups, ttlSeconds, server }),
  );
  const config = parse(text) as { "current-context": string };
  if (!flags.merge) return printResult(flags.output, config, () => text.trimEnd());

  // Of several files, kubectl believes the first.
  const path = process.env.KUBECONFIG?.split(delimiter).find(Boolean) ?? join(homedir(), ".kube", "config");
  const merged = mergeKubeconfig((await unlessMissing(readFile(path, "utf8"))) ?? "", text, path);
  await mkdir(dirname(path), { recursive: true, mode: 0o700 });
  await writeFileAtomic(path, merged, { mode: 0o600 });
  const context = config["current-context"];
  return printResult(
    flags.output,
    { path, context },
    () => `Merged into ${path}, where ${context} is now the current context.`,
  );
}

export async function list(flags: ClusterInvocation): Promise<void> {
  const cluster = await clusterOf(flags);
  const kubeconfigs = await interactively(flags, (options) => listKubeconfigs(cluster, options));
  const rows = kubeconfigs.map(({ id, user, groups, issuedTo, issued, expires }) => [
    id,
    user ?? "(administrator)",
    groups.join(","),
    issuedTo,
    issued,
    expires,
  ]);
  printResult(flags.output, { kubeconfigs }, () =>
    rows.length === 0
      ? `${cluster.name} has no valid kubeconfigs.`
      : table([["ID", "ACTS AS", "GROUPS", "ISSUED TO", "ISSUED", "EXPIRES"], ...rows]),
  );
}

export async function revoke(flags: ClusterInvocation & Pick<ConsentFlags, "dryRun">, id: string): Promise<void> {
  const [cluster, { dryRun }] = [await clusterOf(flags), flags];
  const record = await interactively(flags, (options) => revokeKubeconfig(cluster, id, { ...options, dryRun }));
  printResult(flags.output, record, () => `${dryRun ? "Would revoke" : "Revoked"} ${describeKubeconfig(record)}.`);
}
