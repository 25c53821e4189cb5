import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { KeeladmError } from "../../errors.ts";
import { redact } from "../../redact.ts";
import { traced } from "../../trace.ts";
import type { Argv, Host } from "./host.ts";

export interface RunOptions {
  /** The only way for a secret to reach a command. */
  readonly input?: string | Uint8Array | Readable;
  /** Called for each line of either output. */
  readonly onLine?: (line: string, stream: "stdout" | "stderr") => void;
  /** What errors and traces name, where `argv` only leads up to that command. */
  readonly shownAs?: Argv;
}

export interface Result {
  readonly status: number;
  readonly stdout: string;
  readonly stderr: string;
}

const outputLimit = 64 * 1024 * 1024;

export class CommandError extends KeeladmError {
  override readonly name: string = "CommandError";

  constructor(argv: Argv, { status, stderr }: Result) {
    // Standard output stays out of the message, because it is how keys are read.
    super([`\`${summarise(argv)}\` failed with status ${status}`, ...lastLines(stderr, 8)].join("\n"));
  }
}

/** Runs a command to its end, whatever its status. */
export function attempt(host: Host, argv: Argv, options: RunOptions = {}): Promise<Result> {
  return traced(
    () => titleOf(options.shownAs ?? argv),
    () => runToEnd(host, argv, options),
    host.label,
  );
}

async function runToEnd(host: Host, argv: Argv, { input = "", onLine }: RunOptions): Promise<Result> {
  const command = await host.start(argv);
  let failure: Error | undefined;
  const fail = (error: Error): void => {
    failure ??= error;
    command.stop();
  };
  if (input instanceof Readable) input.on("error", fail).pipe(command.stdin);
  else command.stdin.end(input);

  const collect = async (name: "stdout" | "stderr"): Promise<string> => {
    const stream = command[name];
    if (onLine) createInterface({ input: stream }).on("line", (line) => onLine(line, name));
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      if ((size += chunk.length) <= outputLimit) chunks.push(chunk);
      else fail(new KeeladmError(`\`${summarise(argv)}\` printed more than 64 MiB on ${host.label}`));
    }
    return Buffer.concat(chunks).toString();
  };
  const [stdout, stderr, status] = await Promise.all([collect("stdout"), collect("stderr"), command.exited]).finally(
    // A command may end before it has read all of its input.
    () => input instanceof Readable && input.destroy(),
  );
  if (failure) throw failure;
  return { status, stdout, stderr };
}

/** Runs a command that must succeed, and returns its standard output. */
export async function run(host: Host, argv: Argv, options: RunOptions = {}): Promise<string> {
  const result = await attempt(host, argv, options);
  if (result.status !== 0) throw new CommandError(options.shownAs ?? argv, result);
  return result.stdout;
}

export function lines(text: string): string[] {
  return text.split(/\r?\n/).filter((line) => line.trim() !== "");
}

export function lastLines(text: string, count: number): string[] {
  return lines(redact(text))
    .slice(-count)
    .map((line) => `  ${line.slice(0, 600)}`);
}

function summarise(argv: Argv): string {
  return argv.map((word) => (word.includes("\n") ? "…" : word)).join(" ");
}

/** A script goes by its first line, which in a `.sh` file is the comment after the interpreter, and by its arguments. */
function titleOf(argv: Argv): string {
  const at = argv.indexOf("-c") + 1;
  const first = lines(argv[at] ?? "").find((line) => !line.startsWith("#!"));
  const words = at > 0 ? [first?.replace(/^# /, "").slice(0, 64), "…", ...argv.slice(at + 2)] : argv;
  return redact(words.join(" ")).slice(0, 200);
}
