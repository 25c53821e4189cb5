import { sha256, writeFiles } from "../../clients/host/files.ts";
import { attempt, lastLines, run } from "../../clients/host/run.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError, UsageError } from "../../errors.ts";
import { rangesOf } from "../../node/networks.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { isReached, isUnseen, type ReachedNode } from "../../state/cluster-state.ts";
import { encodeRecord } from "../../stored.ts";
import { backupPaths, snapshotService } from "./paths.ts";
import { accessFrom, readStore, sendsBackups, type SenderSettings, type Store } from "./settings.ts";

/** `undefined` if no backups are to be sent. A store whose secrets cannot be read matters only to `apply`, which says so first. */
export type DesiredBackups = Store | { readonly unreadable: string } | undefined;

export async function desiredBackups(cluster: Cluster): Promise<DesiredBackups> {
  const { s3 } = cluster.backups;
  if (!s3 || !sendsBackups(cluster)) return undefined;
  return readStore(cluster, s3).catch((error: unknown) => {
    if (error instanceof UsageError) return { unreadable: error.message };
    throw error;
  });
}

const notSent = (reason: string): string =>
  `no backups are sent to S3 until \`keeladm apply\` has succeeded: ${reason}`;

/** The settings are tried from the host that is to use them, and take the place of its old ones only if they work. */
const configureBackups = onHost<{ settings: string; isRescue: boolean }>(
  "configure-backups",
  async (host, { settings, isRescue }, { emit }) => {
    const { status, stderr } = await attempt(host, [nodePaths.snapshotScript, "check"], { input: settings });
    const reason = lastLines(stderr, 3).join("\n").trim();
    if (status !== 0 && isRescue) return emit({ type: "warning", text: notSent(reason) });
    if (status !== 0)
      throw new KeeladmError(reason, {
        hint: "Check backups.s3 in the file. Its keys must list, write and delete objects, and the control planes must reach it.",
      });
    await run(host, ["rm", "-f", backupPaths.report]);
    await writeFiles(host, [{ path: backupPaths.settings, content: settings }]);
    await run(host, ["systemctl", "start", "--no-block", snapshotService]);
  },
);

const stopBackups = onHost("stop-backups", async (host) => {
  await run(host, ["rm", "-f", backupPaths.report, backupPaths.settings]);
});

function settingsOn({ facts, address, secondAddress }: ReachedNode, store: Store, { backups }: Cluster): string {
  const direct = rangesOf(facts.networks, [address, secondAddress]);
  const { recipients = [] } = backups;
  const settings: SenderSettings = { access: accessFrom(store, {}, direct), prefix: store.prefix, recipients };
  return encodeRecord(settings);
}

/** Where the control planes send backups. A rescue must not fail for a store that is away, and only warns. */
export const sentBackups = (store: DesiredBackups, isRescue: boolean): Resource => ({
  name: "backups",
  diff({ controlPlanes, cluster }) {
    if (!store) {
      const description = { reason: "the file no longer asks for backups in S3; those there stay", removes: true };
      const senders = controlPlanes.filter(isReached).filter(({ facts }) => facts.sender);
      return { changes: senders.map((node) => stopBackups(node, undefined, description)) };
    }
    if ("unreadable" in store)
      return isRescue ? { warnings: [notSent(store.unreadable)] } : { problems: [{ message: store.unreadable }] };

    const { bucket, endpoint } = store.access;
    const place = `${bucket}/${store.prefix} at ${new URL(endpoint).host}`;
    const isNew = { reason: `it is to send backups to ${place}`, once: isRescue };
    return {
      changes: controlPlanes.flatMap((node): Change[] => {
        if (!isReached(node)) return isUnseen(node) ? [configureBackups.expected(node, isNew)] : [];
        const [settings, { sender }] = [settingsOn(node, store, cluster), node.facts];
        if (sender?.settingsSha256 === sha256(settings)) return [];
        const changed = {
          ...isNew,
          reason: `the store, its keys or the recipients have changed; it sends to ${place}`,
        };
        return [configureBackups(node, { settings, isRescue }, sender ? changed : isNew)];
      }),
    };
  },
});
