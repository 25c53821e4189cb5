import { createHash } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { rename, rm, stat, writeFile } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { encrypted } from "../../clients/age.ts";
import { sha256Of } from "../../clients/host/files.ts";
import { hostingOf } from "../../engine/change.ts";
import type { RunOptions } from "../../engine/events.ts";
import { observe } from "../../engine/observe.ts";
import { runTasks } from "../../engine/run-stage.ts";
import type { Session } from "../../engine/session.ts";
import { KeeladmError, messageOf, UsageError } from "../../errors.ts";
import { needsRepair } from "../../resources/control-plane/update.ts";
import { hasAllData } from "../../resources/etcd/snapshot-keys.ts";
import type { BackupManifest } from "../../resources/etcd/snapshot-manifest.ts";
import { originOf } from "../../resources/etcd/snapshot-origin.ts";
import { packBackup } from "../../resources/etcd/snapshot-packing.ts";
import { withSnapshot, type WholeSnapshot } from "../../resources/etcd/snapshot-taking.ts";
import { takeHostedBackup } from "../../resources/hosted/backup.ts";
import { identityProblems } from "../../resources/machine/identity.ts";
import { lostFiles } from "../../resources/pki/lost-files.ts";
import { readRecipients } from "../../spec/age-keys.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { isMember, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { readStore } from "../../state/hosted/store.ts";
import { memberOf } from "../../state/observed.ts";
import { notCreated, stopFor } from "../../state/problem.ts";
import { inSession } from "../session.ts";

export interface BackupOptions extends RunOptions {
  /** age's public keys, or the paths of files that list them. With any, the backup is encrypted. */
  readonly recipients?: readonly string[] | undefined;
}

export interface BackupResult {
  readonly path: string;
  readonly bytes: number;
  readonly encrypted: boolean;
  /** The control plane, or the pod of etcd, that it was taken on. */
  readonly node: string;
  /** The paths of your own files that it holds, since the control plane's flags name them. */
  readonly files: readonly string[];
  /** What its Secrets cannot be read without, and no backup can hold. */
  readonly dependsOn: readonly string[];
}

function soundestOf(state: ClusterState): ListedNode {
  const sound = state.controlPlanes.filter((each) => isMember(each) && hasAllData(memberOf(each, state.etcd)));
  const node = sound.find((each) => !needsRepair(each) && lostFiles(each, state).length === 0) ?? sound[0];
  if (node?.record?.controlPlane) return node;
  throw new KeeladmError(`no control plane of ${state.cluster.name} has a healthy etcd to back up`, {
    hint: "See `keeladm status`.",
  });
}

interface Source {
  readonly name: string;
  take(): Promise<BackupManifest>;
}

type Write = (packed: AsyncIterable<Uint8Array>) => Promise<void>;

async function fromHost(session: Session, state: ClusterState, write: Write): Promise<Source> {
  const node = soundestOf(state);
  const host = await session.host(node);
  const pack = (snapshot: WholeSnapshot): Promise<BackupManifest> =>
    write(packBackup(host, snapshot)).then(() => snapshot.keys.manifest);
  return { name: node.name, take: () => withSnapshot(host, originOf(state, node), pack) };
}

async function fromPods(session: Session, state: ClusterState, write: Write): Promise<Source> {
  if (state.unfounded) stopFor([notCreated(state.cluster)]);
  const context = session.driver(observe).context(state, undefined);
  const [{ api, place }, etcd] = [await hostingOf(context), await context.controlPlane.etcd()];
  const { member, manifest, content } = await takeHostedBackup(
    place.cluster,
    etcd,
    () => readStore(api, place),
    Date.now(),
  );
  return { name: member, take: () => write(content).then(() => manifest) };
}

/** Writes the file, reads it back, and compares. */
async function save(content: AsyncIterable<Uint8Array>, path: string, signal: AbortSignal): Promise<void> {
  const hash = createHash("sha256");
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed, createWriteStream(path, { flags: "r+", flush: true }), { signal }).catch((cause: unknown) => {
    const isDisks = cause instanceof Error && "syscall" in cause;
    throw isDisks ? new KeeladmError(`cannot write the backup: ${cause.message}`, { cause }) : cause;
  });
  if ((await sha256Of(createReadStream(path, { signal }))) !== hash.digest("hex"))
    throw new KeeladmError(`${path} does not read back as it was written`);
}

/** Writes etcd's data and the cluster's keys to one file, mode 0600. It takes its name only once it has been read back and checked. */
export async function backup(cluster: Cluster, path: string, options: BackupOptions = {}): Promise<BackupResult> {
  const recipients = await readRecipients(options.recipients ?? []);
  if ((await stat(path).catch(() => undefined))?.isDirectory())
    throw new UsageError(`${path} is a folder, and not a file`);
  const draft = `${path}.${process.pid}.part`;
  await writeFile(draft, "", { mode: 0o600, flag: "wx" }).catch((cause: unknown) => {
    throw new UsageError(`cannot write the backup: ${messageOf(cause)}`, { cause });
  });
  return inSession(cluster, options, async (session) => {
    const state = await observe(session);
    stopFor(identityProblems(state));
    const write = async (packed: AsyncIterable<Uint8Array>): Promise<void> =>
      save(recipients.length > 0 ? await encrypted(packed, recipients) : packed, draft, session.signal);
    const source = state.hosting ? await fromPods(session, state, write) : await fromHost(session, state, write);
    let manifest: BackupManifest | undefined;
    const run = async (): Promise<void> => void (manifest = await source.take());
    await runTasks(session, [
      { resource: "etcd", kind: "take-snapshot", node: source.name, reason: "a backup was asked for", run },
    ]);
    await rename(draft, path);
    const { files = [], dependsOn = [] } = manifest ?? {};
    for (const service of dependsOn)
      session.emit({ type: "warning", text: `the backup's Secrets can be read only with ${service}, and its key` });
    const { size: bytes } = await stat(path);
    return {
      path,
      bytes,
      encrypted: recipients.length > 0,
      node: source.name,
      files: files.map((file) => file.path),
      dependsOn,
    };
  }).finally(() => rm(draft, { force: true }));
}
