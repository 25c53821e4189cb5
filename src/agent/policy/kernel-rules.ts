import { Readable } from "node:stream";
import type { Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { transaction, type Ruleset } from "../../policy/chains.ts";
import { runNft } from "../../resources/os/firewall/run-nft.ts";

/** Changes what differs, in one transaction. */
export async function loadRules(host: Host, wanted: Ruleset, anew: boolean): Promise<void> {
  const listing = await run(host, ["nft", "list", "chains"]);
  if (transaction(wanted, listing, anew).next().done) return;
  await runNft(host, () => ({ input: Readable.from(inChunks(transaction(wanted, listing, anew))) }));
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
