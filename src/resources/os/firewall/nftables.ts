import { shell } from "../../../clients/host/shell.ts";
import { familyOf, type Family } from "../../../spec/cidr.ts";
import blindNftFunction from "./blind-nft.sh";
import deleteKubeProxyTablesText from "./delete-kube-proxy-tables.sh";
import { hooks, markOf, type Openings, type Rule, type RuleList } from "./openings.ts";
import nftablesProbeText from "./probe-nftables.sh";
import {
  chainOf,
  listsFor,
  spareChains,
  summariseTable,
  type ListedChain,
  type ListedRule,
  type Table,
} from "./tables.ts";

/**
 * Prints the name of every table, and in full those that may hold an owner's filter. An nft crashes on the sets of a newer
 * one, so it is never asked for the whole rule set. `$listed` has the families whose `filter` table iptables could read.
 */
export const nftablesProbe: string = nftablesProbeText;

/** What a rule for all the rest may have beside its verdict. */
const general = new RegExp(
  [
    /(comment|prefix) "[^"]*"/,
    /counter( packets \d+ bytes \d+| name \S+)?/,
    /\blog\b|(level|flags|group) \w+/,
    /limit rate \S+( burst \d+ packets)?/,
    /(meta l4proto|ip protocol|ip6 nexthdr) (tcp|udp|\{ tcp, udp \})/,
    /(meta )?pkttype host|ct state new(?= )/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

function parseRule(text: string, place: number): ListedRule {
  const [, matches = "", verdict = "", chain] =
    /^(.*?)(?:^|\s)(drop|reject|return|(?:jump|goto) (\S+))(?:\s|$)/.exec(text.replace(general, "")) ?? [];
  const scope = matches.trim() === "" ? "all" : /^\s*iif(name)? (!= )?\S+\s*$/.test(matches) ? "link" : "some";
  return { place, text, target: chain ?? (/drop|reject/.test(verdict) ? "refuse" : verdict), scope };
}

function parseChain(name: string, body: string): ListedChain {
  const [, hook, policy] = /^\s*type filter hook (\w+) .*policy (\w+);/m.exec(body) ?? [];
  return {
    name,
    hook: hooks.find((known) => known === hook),
    dropsByPolicy: policy === "drop",
    rules: [...body.matchAll(/^\t\t(\S.*) # handle (\d+)$/gm)].map(([, text = "", handle]) =>
      parseRule(text, Number(handle)),
    ),
  };
}

const families: Readonly<Record<string, Family>> = { ip: 4, ip6: 6 };

export function parseNftables(listing: string): Table[] {
  return [...listing.matchAll(/^table ((\w+) \S+) \{.*\n([^]*?)^\}/gm)].flatMap(
    ([, name = "", family = "", body = ""]) => {
      // The kernel lets only the program that owns such a table change it.
      if (/^\tflags .*(owner|dormant)/m.test(body)) return [];
      const chains = [...body.matchAll(/^\tchain (\S+) \{.*\n([^]*?)^\t\}/gm)].map(([, chain = "", rules = ""]) =>
        parseChain(chain, rules),
      );
      return summariseTable({ firewall: "nftables", name, family: families[family] }, chains);
    },
  );
}

export const hasKubeProxyTable = (listing: string): boolean => /^found ip6? kube-proxy$/m.test(listing);

const states = { established: "ct state established,related", translated: "ct status dnat" };
const headerOf = (address: string): string => (familyOf(address) === 4 ? "ip" : "ip6");

/** With no set, not even an unnamed one, since kube-proxy's nft may be the older. */
function format(list: RuleList, rule: Rule): string {
  const { from, to, protocol, ports, connection, asNode } = rule;
  const words = [
    from && `${headerOf(from)} saddr ${from}`,
    to && `${headerOf(to)} daddr ${to}`,
    protocol && (ports ? `${protocol} dport ${ports}` : `meta l4proto ${protocol}`),
    connection && states[connection],
    `${asNode ? `jump ${chainOf("nodes")}` : "accept"} comment "${markOf(list, rule)}"`,
  ];
  return words.filter(Boolean).join(" ");
}

/** One transaction for `nft -f`. With no `openings`, it takes out all that is keeladm's. */
export function nftablesChanges(table: Table, openings: Openings | undefined): string[] {
  const [{ name }, spare] = [table, spareChains(table, openings)];
  const chains = (openings ? listsFor(table, openings) : []).flatMap(([list, rules]) => [
    `add chain ${name} ${chainOf(list)}`,
    `flush chain ${name} ${chainOf(list)}`,
    ...rules.map((rule) => `add rule ${name} ${chainOf(list)} ${format(list, rule)}`),
  ]);
  const jumps = table.gates.flatMap(({ chain, hook, end, jumps: present, isOpen }) => {
    if (!openings) return present.map((handle) => `delete rule ${name} ${chain} handle ${handle}`);
    const where = end === undefined ? `add rule ${name} ${chain}` : `insert rule ${name} ${chain} position ${end}`;
    return isOpen ? [] : [`${where} jump ${chainOf(hook)}`];
  });
  return [
    ...chains,
    ...jumps,
    ...["flush", "delete"].flatMap((verb) => spare.map((chain) => `${verb} chain ${name} ${chain}`)),
  ];
}

/** For an nft that cannot read the rule set, and so knows no rule by its handle. A jump goes first, and one that should go leads to no rule. */
export function blindNftablesChanges(table: Table, openings: Openings | undefined): string[] {
  const chains = [...table.gates.map(({ chain }) => chain), ...table.ownChains];
  return [
    `add table ${table.name}`,
    ...chains.map((chain) => `add chain ${table.name} ${chain}`),
    ...nftablesChanges(table, openings).flatMap((line) =>
      line.startsWith("delete") ? [] : line.replace(/ position \d+/, ""),
    ),
  ];
}

/** Once kube-proxy has stopped. With its table gone, any nft works again. */
export const deleteKubeProxyTablesScript: string = shell(deleteKubeProxyTablesText, {}, blindNftFunction);
