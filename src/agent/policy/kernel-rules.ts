import { Readable } from "node:stream";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, CommandError, run } from "../../clients/host/run.ts";
import { transaction, type Ruleset } from "../../policy/chains.ts";
import { blindNftScript } from "../../resources/os/firewall/nftables.ts";

const crashed = 128 + 11;

/** Changes what differs, in one transaction. */
export async function loadRules(host: Host, wanted: Ruleset, anew: boolean): Promise<void> {
  const listing = await run(host, ["nft", "list", "chains"]);
  if (transaction(wanted, listing, anew).next().done) return;
  const input = (): Readable => Readable.from(inChunks(transaction(wanted, listing, anew)));
  const argv = ["nft", "-f", "-"] as const;
  const result = await attempt(host, argv, { input: input() });
  if (result.status === crashed) await run(host, script(blindNftScript), { input: input() });
  else if (result.status !== 0) throw new CommandError(argv, result);
}

/** The first transaction of a large cluster would not fit in the agent's memory. */
function* inChunks(lines: Iterable<string>): Generator<string> {
  let chunk = "";
  for (const line of lines) {
    if ((chunk += `${line}\n`).length < 32_768) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}
