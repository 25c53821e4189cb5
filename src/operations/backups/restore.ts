import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { reconcileInTurn } from "../../engine/reconcile.ts";
import { clusterWorkflow } from "../../resources/cluster.ts";
import { backupLayout, withBackup } from "../../resources/recovery/backup-file.ts";
import { wrongBackupProblems } from "../../resources/recovery/restore.ts";
import { restoreWorkflow } from "../../resources/workflows.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { newHistory } from "../../state/generations.ts";
import { stopFor } from "../../state/problem.ts";
import { desiredNodes } from "../desired-state.ts";
import { finish, type ApplyResult, type ChangeOptions } from "../results.ts";
import { inChangingSession } from "../session.ts";

/** Rebuilds wiped control planes from a backup. From there it is an ordinary `apply`. */
export function restore(cluster: Cluster, path: string, options: ChangeOptions = {}): Promise<ApplyResult> {
  return withBackup(options, path, async (backup) => {
    stopFor(wrongBackupProblems(cluster, backup.manifest));
    const ca = await readFile(join(backup.folder, backupLayout.keys, "ca.crt"), "utf8");
    return inChangingSession(cluster, options, async (driver, session) => {
      const desired = {
        ...(await desiredNodes(cluster, session)),
        forget: backup.manifest.members.map(({ name }) => name),
      };
      const workflows = [restoreWorkflow(backup, ca, newHistory()), clusterWorkflow(desired)] as const;
      return finish(await reconcileInTurn(driver, workflows, options), driver, options);
    });
  });
}
