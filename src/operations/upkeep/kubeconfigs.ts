import pLimit from "p-limit";
import { writeFiles } from "../../clients/host/files.ts";
import type { RunOptions } from "../../engine/events.ts";
import { isHostsFault } from "../../engine/host-access.ts";
import { UsageError } from "../../errors.ts";
import { revocationFile } from "../../resources/pki/revocations.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { hasExpired, readKubeconfigs, withdrawKubeconfig, type IssuedKubeconfig } from "../../state/kubeconfigs.ts";
import { inSession, reachControlPlane, type ReachedControlPlane } from "../session.ts";

const readValid = async ({ api, now }: ReachedControlPlane): Promise<IssuedKubeconfig[]> =>
  (await readKubeconfigs(api)).filter((each) => !hasExpired(each, now));

/** Those that are neither revoked nor expired, the oldest first. */
export const listKubeconfigs = (cluster: Cluster, options: RunOptions = {}): Promise<IssuedKubeconfig[]> =>
  inSession(cluster, options, async (session) => readValid(await reachControlPlane(session)));

export interface RevokeOptions extends RunOptions {
  /** Only finds it. */
  readonly dryRun?: boolean | undefined;
}

/** Takes its rights from the kubeconfig with this id or identity, and returns its record. */
export function revokeKubeconfig(cluster: Cluster, id: string, options: RevokeOptions = {}): Promise<IssuedKubeconfig> {
  return inSession(cluster, options, async (session) => {
    const reached = await reachControlPlane(session);
    const [{ state, api }, valid] = [reached, await readValid(reached)];
    const record = valid.find((each) => [each.id, each.identity].includes(id));
    if (!record)
      throw new UsageError(`${cluster.name} has no valid kubeconfig ${JSON.stringify(id)}`, {
        hint: "`keeladm kubeconfig list` shows those that it has.",
      });
    if (options.dryRun) return record;
    await pLimit(session.concurrency).map(state.listed.filter(hasJoined), async (node) =>
      writeFiles(await session.host(node), [revocationFile(record.id)]).catch((error: unknown) => {
        // A full disk on one host must not leave the kubeconfig its rights.
        if (!isHostsFault(error)) throw error;
        session.emit({ type: "warning", text: `${node.name} keeps no note of the revocation: ${error.message}` });
      }),
    );
    await withdrawKubeconfig(api, record);
    return record;
  });
}
