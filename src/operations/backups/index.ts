export { backup, type BackupResult } from "./backup.ts";
export { restore } from "./restore.ts";
