import { script, type Argv, type Host } from "../../../clients/host/host.ts";
import { attempt, CommandError, run, type RunOptions } from "../../../clients/host/run.ts";
import blindNftFunction from "./blind-nft.sh";

const crashed = 128 + 11;

/** Runs one transaction. An nft that crashes on the sets of a newer one is run again, blind to the rule set. */
export async function runNft(
  host: Host,
  transaction: (isBlind: boolean) => RunOptions,
  wrap = (argv: Argv): Argv => argv,
): Promise<void> {
  const argv = wrap(["nft", "-f", "-"]);
  const result = await attempt(host, argv, transaction(false));
  if (result.status === crashed) await run(host, wrap(script(`${blindNftFunction}blind_nft`)), transaction(true));
  else if (result.status !== 0) throw new CommandError(argv, result);
}
