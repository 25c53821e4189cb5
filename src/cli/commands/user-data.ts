import { userData as userDataFor } from "../../operations/user-data.ts";
import { interactively } from "../interaction.ts";
import { clusterOf, type ClusterInvocation } from "../invocation.ts";
import { printResult } from "../output.ts";

export async function userData(
  flags: ClusterInvocation & { readonly pool: string; readonly ttl?: number | undefined },
): Promise<void> {
  const cluster = await clusterOf(flags);
  const text = await interactively(flags, (options) =>
    userDataFor(cluster, flags.pool, { ...options, ttlSeconds: flags.ttl }),
  );
  printResult(flags.output, text, () => text.trimEnd());
}
