import { KeeladmError } from "../../errors.ts";
import lockText from "./hold-lock.sh";
import { graceSeconds, hold, type Held } from "./hold.ts";
import { script, type Argv, type Host } from "./host.ts";
import { shell } from "./shell.ts";

export type Lock = Omit<Held, "said">;

const busyStatus = 75;

const lockScript = shell(lockText, { grace_seconds: graceSeconds, busy_status: busyStatus });

export interface LockRequest {
  readonly path: string;
  /** Shown to whoever finds the lock taken. */
  readonly holder: string;
  readonly waitSeconds: number;
}

/** Takes a `flock` that lasts as long as this process and its connection do. */
export async function tryLock(host: Host, request: LockRequest): Promise<Lock | { readonly heldBy: string }> {
  const held = await hold(host, script(lockScript, request.path, request.holder, `${request.waitSeconds}`));
  if (!("refusal" in held)) return held;
  if (held.status === busyStatus) return { heldBy: held.refusal };
  throw new KeeladmError(`cannot lock ${request.path} on ${host.label}: ${held.refusal}`);
}

export const changeLockPath = "/run/keeladm-change.lock";

/** A remote command outlives a killed keeladm. With this, the next run's change waits for it. */
export function exclusively(argv: Argv): Argv {
  return ["flock", "--close", "--wait", "600", changeLockPath, ...argv];
}
