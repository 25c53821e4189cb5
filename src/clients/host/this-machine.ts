import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { hasCode, KeeladmError } from "../../errors.ts";
import type { Argv, Command, Host } from "./host.ts";

export interface ProcessOptions {
  readonly signal?: AbortSignal | undefined;
  readonly env?: NodeJS.ProcessEnv;
}

/** The machine that this process runs on: the operator's, or for the agent its node. */
export function thisMachine(options: ProcessOptions = {}): Host {
  return { label: "this machine", start: async (argv) => startProcess(argv, options) };
}

/**
 * The process gets a session of its own. So it cannot prompt on the user's terminal, Ctrl-C reaches keeladm alone,
 * and stopping it also stops its children, such as the second ssh of a jump host.
 */
export function startProcess([program, ...args]: Argv, { signal, env }: ProcessOptions = {}): Command {
  signal?.throwIfAborted();
  const child = spawn(program, args, { detached: true, env: { ...process.env, ...env } });
  let running = true;
  const stop = (): void => {
    if (!running || child.pid === undefined) return;
    try {
      process.kill(-child.pid, "SIGTERM");
    } catch {
      // It has ended by itself in the meantime.
    }
  };
  signal?.addEventListener("abort", stop);
  // A command may end without reading its input. Its status tells what happened.
  child.stdin.on("error", () => {});
  const exited = new Promise<number>((resolve, reject) => {
    child.on("error", (error) => {
      reject(hasCode(error, "ENOENT") ? new KeeladmError(`${program} is not installed on this machine`) : error);
    });
    child.on("close", (status, killedBy) => {
      running = false;
      signal?.removeEventListener("abort", stop);
      if (signal?.aborted) reject(signal.reason);
      else resolve(status ?? 128 + constants.signals[killedBy ?? "SIGKILL"]);
    });
  });
  return { stdin: child.stdin, stdout: child.stdout, stderr: child.stderr, exited, stop };
}

/** Only this user can read the folder, and it is removed when `work` ends. */
export async function inTemporaryFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "keeladm-"));
  try {
    return await work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
