import { printFile, type Sections } from "../../../node/probes.ts";
import { decodeRecord } from "../../../stored.ts";
import { osPaths } from "../paths.ts";
import { firewalldProbe, isFirewalldOpen, parseFirewalld, type Firewalld } from "./firewalld.ts";
import { parseIptables } from "./iptables.ts";
import { hasKubeProxyTable, nftablesProbe, parseNftables } from "./nftables.ts";
import type { FirewallSettings, Openings } from "./openings.ts";
import { isTableOpen, type Table } from "./tables.ts";

/** A host's firewalls as they run. It may have several. */
export interface FirewallState {
  /** What it was last told to let through. */
  readonly settings: FirewallSettings | undefined;
  readonly peers: readonly string[];
  readonly tables: readonly Table[];
  readonly firewalld: Firewalld | undefined;
  readonly hasKubeProxyTable: boolean;
}

const printIptables = (program: string, family: string): string =>
  `${program} --wait 5 -S && [[ \${BASH_CMDS[${program}]} -ef /usr/sbin/xtables-nft-multi || $(${program} -V) == *nf_tables* ]] && listed+="${family} "`;

export const firewallProbes = {
  firewallSettings: printFile(osPaths.firewall),
  firewallPeers: printFile(osPaths.peers),
  // The legacy iptables has a `filter` table of its own, beside that of nftables.
  iptables: `listed=" "; ${printIptables("iptables", "ip")}`,
  ip6tables: printIptables("ip6tables", "ip6"),
  nftables: nftablesProbe,
  firewalld: firewalldProbe,
};

export function parseFirewallState(text: Sections<typeof firewallProbes>): FirewallState {
  const [settings, peers] = [text("firewallSettings"), text("firewallPeers")];
  return {
    settings: settings ? decodeRecord<FirewallSettings>(settings, osPaths.firewall) : undefined,
    peers: peers ? decodeRecord<{ addresses: string[] }>(peers, osPaths.peers).addresses : [],
    tables: [
      ...parseIptables(text("iptables"), 4),
      ...parseIptables(text("ip6tables"), 6),
      ...parseNftables(text("nftables")),
    ],
    firewalld: parseFirewalld(text("firewalld")),
    hasKubeProxyTable: hasKubeProxyTable(text("nftables")),
  };
}

/** The names of those that refuse by default. With `openings`, only of those that do not let all of them through. */
export function firewallsIn({ tables, firewalld }: FirewallState, openings?: Openings): string[] {
  const closed = tables.filter((table) => table.gates.length > 0 && !(openings && isTableOpen(table, openings, false)));
  const isClosed = firewalld?.running && !(openings && isFirewalldOpen(firewalld, openings, false));
  return [...new Set([...closed.map(({ firewall }) => firewall), ...(isClosed ? ["firewalld"] : [])])];
}
