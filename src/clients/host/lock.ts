import { once } from "node:events";
import { text } from "node:stream/consumers";
import { KeeladmError } from "../../errors.ts";
import lockText from "./hold-lock.sh";
import { script, type Argv, type Host } from "./host.ts";
import { shell } from "./shell.ts";

export interface Lock {
  /** Settles when the lock is no longer held, for whatever reason. */
  readonly ended: Promise<void>;
  release(): Promise<void>;
}

const busyStatus = 75;
const heartbeatSeconds = 1;
// sshd can take hours to notice that a client's network has gone, so the lock also ends when its heartbeats do.
const graceSeconds = 30;

const lockScript = shell(lockText, { grace_seconds: graceSeconds, busy_status: busyStatus });

export interface LockRequest {
  readonly path: string;
  /** Shown to whoever finds the lock taken. */
  readonly holder: string;
  readonly waitSeconds: number;
}

/** Takes a `flock` that lasts as long as this process and its connection do. */
export async function tryLock(host: Host, request: LockRequest): Promise<Lock | { readonly heldBy: string }> {
  const command = await host.start(script(lockScript, request.path, request.holder, `${request.waitSeconds}`));
  const stderr = text(command.stderr);
  const status = await Promise.race([once(command.stdout, "data").then(() => undefined), command.exited]);
  if (status === busyStatus) return { heldBy: await stderr };
  if (status !== undefined) throw new KeeladmError(`cannot lock ${request.path} on ${host.label}: ${await stderr}`);

  const heartbeat = setInterval(() => command.stdin.write("\n"), heartbeatSeconds * 1000);
  const stopBeating = (): void => clearInterval(heartbeat);
  const ended = command.exited.then(stopBeating, stopBeating);
  return {
    ended,
    release: async () => {
      stopBeating();
      command.stdin.end();
      await ended;
    },
  };
}

export const changeLockPath = "/run/keeladm-change.lock";

/** A remote command outlives a killed keeladm. With this, the next run's change waits for it. */
export function exclusively(argv: Argv): Argv {
  return ["flock", "--close", "--wait", "600", changeLockPath, ...argv];
}
