import { access, constants, rm } from "node:fs/promises";
import { delimiter, join } from "node:path";
import type { Host } from "./host.ts";
import { run } from "./run.ts";

export async function isInstalled(program: string): Promise<boolean> {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = await Promise.allSettled(folders.map((folder) => access(join(folder, program), constants.X_OK)));
  return found.some(({ status }) => status === "fulfilled");
}

export async function generateKey(machine: Host, path: string): Promise<void> {
  await rm(path, { force: true });
  await run(machine, ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "keeladm", "-f", path]);
}
