import { writeFiles } from "../../../clients/host/files.ts";
import { script, type Argv, type Host } from "../../../clients/host/host.ts";
import { run, type RunOptions } from "../../../clients/host/run.ts";
import { encodeRecord } from "../../../stored.ts";
import { osPaths } from "../paths.ts";
import { closeFirewalldScript, firewalldChanges, firewalldFiles, isFirewalldOpen } from "./firewalld.ts";
import { iptablesChanges, iptablesProgram } from "./iptables.ts";
import { blindNftablesChanges, nftablesChanges } from "./nftables.ts";
import { openingsFor, type FirewallSettings, type Openings } from "./openings.ts";
import { runNft } from "./run-nft.ts";
import { firewallProbes, parseFirewallState, type FirewallState } from "./state.ts";
import { isTableOpen, type Table } from "./tables.ts";

const probeScript = `\nset +e; exec 2>/dev/null\n${Object.values(firewallProbes).join("\nprintf '\\0'\n")}\ntrue`;

export async function readFirewall(host: Host): Promise<FirewallState> {
  const sections = (await run(host, script(probeScript))).split("\0");
  return parseFirewallState((name) => sections[Object.keys(firewallProbes).indexOf(name)]?.trim() ?? "");
}

/** `apply` and the agent take turns. It is not the lock for changes, for which the agent could wait for minutes. */
const inTurn = (argv: Argv): Argv => ["flock", "--close", "--wait", "120", "/run/keeladm-firewall.lock", ...argv];

async function changeTable(host: Host, table: Table, openings: Openings | undefined): Promise<void> {
  const inputOf = (changes: readonly string[]): RunOptions => ({ input: `${changes.join("\n")}\n` });
  if (table.firewall !== "nftables") {
    const argv = inTurn([`${iptablesProgram(table.family)}-restore`, "--wait", "--noflush"]);
    await run(host, argv, inputOf(iptablesChanges(table, openings)));
    return;
  }
  await runNft(host, (isBlind) => inputOf((isBlind ? blindNftablesChanges : nftablesChanges)(table, openings)), inTurn);
}

/**
 * Makes every firewall of the host let through what its stored settings and peers ask for. Rules are only added to the
 * owner's, so nothing that came through before is shut out. Returns the state that it found, and whether it changed any.
 */
export async function syncFirewall(host: Host): Promise<{ found: FirewallState; changed: boolean }> {
  const found = await readFirewall(host);
  const { settings, peers, tables, firewalld } = found;
  if (!settings) return { found, changed: false };
  const openings = openingsFor(settings, peers);
  const behind = tables.filter((table) => !isTableOpen(table, openings, true));
  for (const table of behind) await changeTable(host, table, openings);
  if (!firewalld?.running || isFirewalldOpen(firewalld, openings, true)) return { found, changed: behind.length > 0 };
  const { text, mode, input } = firewalldChanges(firewalld, openings);
  await writeFiles(host, firewalldFiles(openings));
  await run(host, inTurn(script(text, mode)), { input: input.join("\n") });
  return { found, changed: true };
}

export async function openFirewall(host: Host, settings: FirewallSettings): Promise<void> {
  await writeFiles(host, [{ path: osPaths.firewall, content: encodeRecord(settings) }]);
  await syncFirewall(host);
}

/** Takes out all that is keeladm's. The agent must not be running. The settings go last, as the sign that it is not done. */
export async function closeFirewall(host: Host): Promise<void> {
  const { settings, tables, firewalld } = await readFirewall(host);
  for (const table of tables) if (table.ownChains.length > 0) await changeTable(host, table, undefined);
  if (firewalld) await run(host, inTurn(script(closeFirewalldScript)));
  if (settings) await run(host, ["rm", "-f", osPaths.peers, osPaths.firewall]);
}
