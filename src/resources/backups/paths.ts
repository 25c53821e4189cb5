import { nodePaths, units } from "../../node/paths.ts";

/** Only on control planes. */
export const backupPaths = {
  /** What `nodePaths.snapshotScript` runs. */
  program: "/opt/keeladm/backups.mjs",
  /** It holds the store's keys, and so is not in /etc/keeladm, which users copy to a host that they join by hand. */
  settings: `${nodePaths.state}/backups.json`,
  report: `${nodePaths.state}/backup-report.json`,
} as const;

export const snapshotService: string = units.snapshots.replace(".timer", ".service");
