import pLimit from "p-limit";
import { writeFiles } from "../../clients/host/files.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { RunOptions } from "../../engine/events.ts";
import { isHostsFault } from "../../engine/host-access.ts";
import type { Session } from "../../engine/session.ts";
import { UsageError } from "../../errors.ts";
import { revocationFile } from "../../resources/pki/revocations.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hasJoined, type ClusterState } from "../../state/cluster-state.ts";
import { hasExpired, readKubeconfigs, withdrawKubeconfig, type IssuedKubeconfig } from "../../state/kubeconfigs.ts";
import { retrySeconds, timeOn } from "../kubeconfig.ts";
import { healthyControlPlane, inSession, observeOwnHosts } from "../session.ts";

async function readValid(
  session: Session,
  state: ClusterState,
): Promise<{ valid: IssuedKubeconfig[]; api: KubeClient }> {
  const node = await healthyControlPlane(session, state);
  const api = await session.controlPlane.apiThrough(node, retrySeconds);
  return { api, valid: (await readKubeconfigs(api)).filter((each) => !hasExpired(each, timeOn(node))) };
}

/** Those that are neither revoked nor expired, the oldest first. */
export const listKubeconfigs = (cluster: Cluster, options: RunOptions = {}): Promise<IssuedKubeconfig[]> =>
  inSession(cluster, options, async (session) => (await readValid(session, await observeOwnHosts(session))).valid);

export interface RevokeOptions extends RunOptions {
  /** Only finds it. */
  readonly dryRun?: boolean | undefined;
}

/** Takes its rights from the kubeconfig with this id or identity, and returns its record. */
export function revokeKubeconfig(cluster: Cluster, id: string, options: RevokeOptions = {}): Promise<IssuedKubeconfig> {
  return inSession(cluster, options, async (session) => {
    const state = await observeOwnHosts(session);
    const { valid, api } = await readValid(session, state);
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
