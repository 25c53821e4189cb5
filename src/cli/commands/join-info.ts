import { UsageError } from "../../errors.ts";
import { parseJoinInfo } from "../../kubeadm/join-info.ts";
import { createJoinInfo } from "../../operations/join-info.ts";
import { limits } from "../../spec/limits.ts";
import { displayName, readAtMost } from "../../spec/read-input.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printResult } from "../output.ts";

interface CreateFlags extends ClusterInvocation {
  readonly controlPlane?: boolean | undefined;
  readonly ttl?: number | undefined;
}

export async function create(flags: CreateFlags): Promise<void> {
  const { controlPlane, ttl: ttlSeconds } = flags;
  const cluster = await clusterOf(flags);
  const info = await interactively(flags, (options) =>
    createJoinInfo(cluster, { ...options, controlPlane, ttlSeconds }),
  );
  printResult("json", info, String);
}

export async function parse(path: string): Promise<void> {
  const bytes = await readAtMost(path, limits.kubeadmOutputBytes);
  if (!bytes) throw new UsageError(`${displayName(path)} is larger than the limit of 16 MiB`);
  // A log may hold any bytes around the command, but in UTF-16 the command itself would not be seen.
  if (bytes.includes("\0j\0o\0i\0n")) throw new UsageError(`${displayName(path)} is UTF-16 text; save it as UTF-8`);
  printResult("json", parseJoinInfo(bytes.toString()), String);
}
