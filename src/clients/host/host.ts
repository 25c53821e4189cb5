import type { Readable, Writable } from "node:stream";

/** A program and its arguments. No shell ever interprets them. */
export type Argv = readonly [program: string, ...args: string[]];

/** One machine, on which keeladm is root. Everything else is built on this one way to start a command. */
export interface Host {
  /** How messages name the host. */
  readonly label: string;
  start(argv: Argv): Promise<Command>;
}

export interface Command {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** The exit status. Rejects if the command could not be started, or the way to the host broke. */
  readonly exited: Promise<number>;
  stop(): void;
}

/** A fixed shell script. What varies goes in `args`, as `$1` and on, and never into the script's text. */
export function script(text: string, ...args: string[]): Argv {
  // Bash takes a socket on its standard input for a remote login, and would read bashrc.
  return ["bash", "--norc", "-euo", "pipefail", "-c", text, "keeladm", ...args];
}
