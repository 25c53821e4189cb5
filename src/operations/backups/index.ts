export type { BackupStatus } from "../../resources/backups/health.ts";
export { backup, type BackupOptions, type BackupResult } from "./backup.ts";
export { listBackups, type BackupList, type ListedBackup } from "./list.ts";
export { restore, type RestoreOptions } from "./restore.ts";
