// How a pool differs from the document that is published for it.
import type { KubeClient } from "../../clients/kube/client.ts";
import { differences, type Difference } from "../../kubeadm/differences.ts";
import { formatTaint } from "../../spec/values.ts";
import { decodePoolDocument, poolObjectName, poolPath, unseal, type PoolDescription } from "./pool-document.ts";

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Of the pools that have changed since, by their names. */
    readonly publishedPools?: ReadonlyMap<string, PoolDescription | undefined>;
  }
}

export async function readPublished(api: KubeClient, pool: string): Promise<PoolDescription | undefined> {
  const [secret, configMap] = await Promise.all([
    api.get<{ data: { key: string } }>(poolPath(`secrets/${poolObjectName(pool)}`)),
    api.get<{ binaryData: { sealed: string } }>(poolPath(`configmaps/${poolObjectName(pool)}`)),
  ]);
  try {
    return secret && configMap && decodePoolDocument(unseal(configMap.binaryData.sealed, secret.data.key), pool);
  } catch {
    // A damaged document must not keep the next one from being published.
    return undefined;
  }
}

/** A file may be a secret, so only its path is given. */
export function poolDifferences(from: PoolDescription, to: PoolDescription): Difference[] {
  const settingsOf = ({
    version,
    pool,
    enforcePolicies,
    blockMetadata,
    os,
    timeouts,
    mirror,
  }: PoolDescription): object => ({
    version,
    ...pool,
    taints: pool.taints.map(formatTaint),
    network: { enforcePolicies, blockMetadata },
    os,
    timeouts,
    mirror,
  });
  const filesOf = ({ files }: PoolDescription): Map<string, string> =>
    new Map(files.map((file) => [file.path, JSON.stringify(file)]));
  const [before, after] = [filesOf(from), filesOf(to)];
  const files = [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => before.get(path) !== after.get(path))
    .map((path) => ({
      path: `file ${path}`,
      from: before.has(path) ? "(as published)" : undefined,
      to: after.has(path) ? "(as the file says)" : undefined,
    }));
  return [...differences(settingsOf(from), settingsOf(to)), ...files];
}
