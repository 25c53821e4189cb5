import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import knockScript from "./knock.sh";

/** Those of the addresses that take a connection from the host. */
export async function knock(
  from: Host,
  port: number,
  addresses: readonly string[],
  holdSeconds = 0,
): Promise<string[]> {
  return lines(await run(from, script(knockScript, `${port}`, `${holdSeconds}`, ...addresses)));
}
