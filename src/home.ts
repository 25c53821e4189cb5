import { homedir, hostname } from "node:os";
import { join, resolve } from "node:path";

/**
 * Holds `cache/` and `clusters/`. Running local hosts use the cache as their lower layers and share its files by hard
 * links, so both lie in the XDG data folder: on one file system, and where no cache cleaner looks.
 */
export function keeladmHome(env: NodeJS.ProcessEnv = process.env): string {
  return resolve(env.KEELADM_HOME || join(env.XDG_DATA_HOME || join(homedir(), ".local/share"), "keeladm"));
}

export const whoIsRunning = (): string => `${process.env.SUDO_USER ?? process.env.USER ?? "someone"}@${hostname()}`;
