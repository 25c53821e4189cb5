import { once } from "node:events";
import { text } from "node:stream/consumers";
import type { Argv, Command, Host } from "../host/host.ts";
import { startProcess } from "../host/this-machine.ts";
import { sessionArgv, shellLine } from "./arguments.ts";
import { ConnectionError, explainSshFailure } from "./errors.ts";
import { Sessions } from "./sessions.ts";
import { endOfGreeting, skipGreeting } from "./skip-greeting.ts";

/** One multiplexed OpenSSH connection, on which commands run as the login user. */
export interface SshConnection extends Host {
  readonly userId: number;
  readonly socket: string;
  readonly isOpen: boolean;
  close(): Promise<void>;
}

export interface MasterOptions {
  readonly label: string;
  /** The master's command line, up to the remote command. */
  readonly argv: Argv;
  readonly env?: NodeJS.ProcessEnv;
  readonly socket: string;
  /** How many sessions are opened ahead, if the link turns out to be slow. */
  readonly spares: number;
  readonly signal: AbortSignal;
}

const slowRoundTripMs = 30;
const transportFailed = 255;
const loginSeconds = 45;

export async function openSshConnection(options: MasterOptions): Promise<SshConnection> {
  const { label, argv, env, socket, spares, signal } = options;
  // `cat` ties the connection to this process: however that ends, even by SIGKILL, its input closes and ssh exits.
  const master = startProcess([...argv, `${endOfGreeting}; id -u; exec cat`], { signal, env });
  let isOpen = true;
  const stderr = text(master.stderr);
  const ended = master.exited.finally(() => (isOpen = false));
  const timeout = setTimeout(() => master.stop(), loginSeconds * 1000);
  const output = master.stdout.pipe(skipGreeting());
  const reply = await Promise.race([once(output, "data"), ended]).finally(() => clearTimeout(timeout));
  if (typeof reply === "number") throw explainSshFailure(await stderr);

  const sessions = new Sessions(startSession);
  // What `cat` sends back also times the link. Busy cores delay one echo, and a slow link delays them all.
  const timeLink = (echoes: number): void => {
    const asked = performance.now();
    master.stdin.write("\n");
    output.once("data", () => {
      if (performance.now() - asked <= slowRoundTripMs) return;
      if (echoes > 1) timeLink(echoes - 1);
      else if (isOpen && !signal.aborted) sessions.keepSpares(spares);
    });
  };
  timeLink(3);

  const lost = (): Error => new ConnectionError("network", `the SSH connection to ${label} was lost`);

  function startSession(remote: Argv): Command {
    if (!isOpen) throw signal.aborted ? signal.reason : lost();
    const session = startProcess([...sessionArgv(socket), `${endOfGreeting}; exec ${shellLine(remote)}`], { signal });
    let isStopped = false;
    const exited = session.exited.then(async (status) => {
      if (status !== transportFailed || isStopped) return status;
      // The command itself may have exited with 255. Then the master still answers.
      if ((await startProcess(["ssh", "-O", "check", ...sessionArgv(socket).slice(1)]).exited) !== 0) throw lost();
      return status;
    });
    const stop = (): void => {
      isStopped = true;
      session.stop();
    };
    return { ...session, stdout: session.stdout.pipe(skipGreeting()), exited, stop };
  }

  return {
    label,
    socket,
    userId: Number.parseInt(String(reply[0])),
    get isOpen() {
      return isOpen;
    },
    start: (remote) => sessions.start(remote),
    close: async () => {
      master.stop();
      await ended.catch(() => {});
    },
  };
}
