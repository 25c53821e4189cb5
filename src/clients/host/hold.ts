import { once } from "node:events";
import { text } from "node:stream/consumers";
import type { Argv, Host } from "./host.ts";

/** A command that keeps something on a host for as long as this process and its connection last. */
export interface Held {
  /** What it printed when it was ready. */
  readonly said: string;
  /** Settles when it has ended, for whatever reason. */
  readonly ended: Promise<void>;
  release(): Promise<void>;
}

export interface Refusal {
  readonly status: number;
  readonly refusal: string;
}

const heartbeatSeconds = 1;
/** sshd can take hours to notice that a client's network has gone, so the command ends after so long with no heartbeat. */
export const graceSeconds = 30;

/** The command prints one line when it is ready, and then reads heartbeats, which are lines too. `input` comes before those. */
export async function hold(host: Host, argv: Argv, input = ""): Promise<Held | Refusal> {
  const command = await host.start(argv);
  if (input) command.stdin.write(input);
  const stderr = text(command.stderr);
  const first = await Promise.race([once(command.stdout, "data"), command.exited]);
  if (typeof first === "number") return { status: first, refusal: (await stderr).trim() };

  const heartbeat = setInterval(() => command.stdin.write("\n"), heartbeatSeconds * 1000);
  const stopBeating = (): void => clearInterval(heartbeat);
  const ended = command.exited.then(stopBeating, stopBeating);
  return {
    said: String(first[0]).trim(),
    ended,
    release: async () => {
      stopBeating();
      command.stdin.end();
      await ended;
    },
  };
}
