import { isDeepStrictEqual } from "node:util";
import type { EtcdClient, EtcdMember } from "../../clients/etcd/client.ts";
import { KeeladmError } from "../../errors.ts";
import { encryptionPathOf, keyNamesOf } from "../../kubeadm/encryption.ts";
import { caChainName, kubeadmPaths } from "../../kubeadm/paths.ts";
import type { NamedFile } from "../../node/named-files.ts";
import type { Store } from "../../state/hosted/store.ts";
import { hasAllData } from "../etcd/snapshot-keys.ts";
import type { BackupManifest } from "../etcd/snapshot-manifest.ts";
import { packSnapshot } from "../etcd/snapshot-packing.ts";

export interface HostedBackup {
  /** Of etcd, which it is taken from. */
  readonly member: string;
  readonly manifest: BackupManifest;
  readonly content: AsyncIterable<Uint8Array>;
}

/** As on a host, the CA's chain counts as one. Pods that started before a rotation trust the API only by it. */
function namedFilesOf({ record: { files = {}, configuration }, keys }: Store): NamedFile[] {
  const [chain, key] = [keys[caChainName], encryptionPathOf(configuration)];
  return [
    ...(chain ? [{ path: kubeadmPaths.caChain, mode: 0o644, content: Buffer.from(chain) }] : []),
    ...Object.entries(files).map(([path, encoded]) => ({
      path,
      mode: 0o600,
      content: Buffer.from(encoded, "base64"),
      ...(path === key && { encryptsSecrets: true }),
    })),
  ];
}

/** The same as a host's, so either restores as the other. The keys are read before and after, since a rotation may change them. */
export async function takeHostedBackup(
  cluster: string,
  etcd: EtcdClient,
  readStore: () => Promise<Store>,
  now: number,
): Promise<HostedBackup> {
  const { record, keys } = await readStore();
  const named = namedFilesOf({ record, keys });
  // A follower, if there is one, since the leader has more to do.
  const [member] = (await etcd.members()).filter(hasAllData).sort((a, b) => Number(a.leader) - Number(b.leader));
  if (!member) throw new KeeladmError(`${cluster} has no healthy etcd to back up`, { hint: "See `keeladm status`." });
  const { uid, configuration, generation, gateway, encryptionStep } = record;
  const manifest: BackupManifest = {
    clusterUid: uid,
    clusterName: cluster,
    createdAt: new Date(now).toISOString(),
    configuration,
    members: [],
    etcdGeneration: generation,
    files: named.map(({ content: _content, ...file }) => file),
    gateway,
    ...(encryptionStep && { hasPlainSecrets: true }),
  };
  const contents = [
    ...keyNamesOf(configuration).map((name) => Buffer.from(keys[name] ?? "")),
    ...named.map(({ content }) => content),
  ];
  async function* contentFrom(from: EtcdMember): AsyncGenerator<Uint8Array> {
    yield* packSnapshot(
      { label: `the snapshot from ${from.name}`, ...(await etcd.snapshot(from)) },
      { manifest, contents },
    );
    if (!isDeepStrictEqual((await readStore()).keys, keys))
      throw new KeeladmError("the cluster's keys changed during the snapshot", { hint: "Take the backup again." });
  }
  return { member: member.name, manifest, content: contentFrom(member) };
}
