import { once } from "node:events";
import { text } from "node:stream/consumers";
import pLimit from "p-limit";
import type { Argv, Command, Host } from "./host.ts";
import { endOfGreeting, skipGreeting } from "./skip-greeting.ts";
import { sessionArgv, shellLine } from "./ssh-arguments.ts";
import { ConnectionError, explainSshFailure } from "./ssh-errors.ts";
import { startProcess } from "./this-machine.ts";

/** One multiplexed OpenSSH connection, on which commands run as the login user. */
export interface SshConnection extends Host {
  readonly userId: number;
  readonly isOpen: boolean;
  close(): Promise<void>;
}

export interface MasterOptions {
  readonly label: string;
  /** The master's command line, up to the remote command. */
  readonly argv: Argv;
  readonly env?: NodeJS.ProcessEnv;
  readonly socket: string;
  readonly signal: AbortSignal;
}

/** sshd allows ten sessions on a connection by default. The master holds one, and one may still be closing. */
const maxSessions = 8;
const transportFailed = 255;
const loginSeconds = 45;

export async function openSshConnection({ label, argv, env, socket, signal }: MasterOptions): Promise<SshConnection> {
  // `cat` ties the connection to this process: however that ends, even by SIGKILL, its input closes and ssh exits.
  const master = startProcess([...argv, `${endOfGreeting}; id -u; exec cat`], { signal, env });
  let isOpen = true;
  const stderr = text(master.stderr);
  const ended = master.exited.finally(() => (isOpen = false));
  const timeout = setTimeout(() => master.stop(), loginSeconds * 1000);
  const greeted = once(master.stdout.pipe(skipGreeting()), "data");
  const reply = await Promise.race([greeted, ended]).finally(() => clearTimeout(timeout));
  if (typeof reply === "number") throw explainSshFailure(await stderr);

  const sessions = pLimit(maxSessions);
  const lost = (): Error => new ConnectionError("network", `the SSH connection to ${label} was lost`);

  function startSession(remote: Argv): Command {
    if (!isOpen) throw signal.aborted ? signal.reason : lost();
    const session = startProcess([...sessionArgv(socket), `${endOfGreeting}; exec ${shellLine(remote)}`], { signal });
    const exited = session.exited.then(async (status) => {
      // The command itself may have exited with 255. Then the master still answers.
      if (status !== transportFailed) return status;
      if ((await startProcess(["ssh", "-O", "check", ...sessionArgv(socket).slice(1)]).exited) !== 0) throw lost();
      return status;
    });
    return { ...session, stdout: session.stdout.pipe(skipGreeting()), exited };
  }

  return {
    label,
    userId: Number.parseInt(String(reply[0])),
    get isOpen() {
      return isOpen;
    },
    start: (remote) =>
      new Promise((resolve, reject) => {
        sessions(() => {
          const command = startSession(remote);
          resolve(command);
          return command.exited;
        }).catch(reject);
      }),
    close: async () => {
      master.stop();
      await ended.catch(() => {});
    },
  };
}
