import { createInterface } from "node:readline/promises";
import { Writable } from "node:stream";

export const canAsk = (): boolean => process.stdin.isTTY && process.stderr.isTTY;

export async function ask(question: string, signal: AbortSignal, { hidden = false } = {}): Promise<string> {
  const output = hidden ? new Writable({ write: (_chunk, _encoding, done) => done() }) : process.stderr;
  const terminal = createInterface({ input: process.stdin, output, terminal: true });
  // While it reads, the terminal turns Ctrl-C into a key, and Ctrl-D would leave the question open for ever.
  terminal.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  if (hidden) process.stderr.write(question);
  try {
    return await Promise.race([terminal.question(question, { signal }), closed]);
  } finally {
    terminal.close();
    if (hidden) process.stderr.write("\n");
  }
}
