import { lines } from "../../../clients/host/run.ts";
import type { Family } from "../../../spec/cidr.ts";
import { hooks, markOf, type Openings, type Rule, type RuleList } from "./openings.ts";
import {
  chainOf,
  listsFor,
  spareChains,
  summariseTable,
  type ListedChain,
  type ListedRule,
  type Table,
} from "./tables.ts";

// ufw, Docker and iptables-persistent all keep their rules here. Neither ufw nor Docker touches another program's.

export const iptablesProgram = (family: Family | undefined): string => (family === 6 ? "ip6tables" : "iptables");

/** Matches that a rule for all the rest may have. */
const general =
  /-m comment --comment ("(\\.|[^"])*"|\S+)|-p (tcp|udp)|-m (tcp|udp|limit|state|conntrack)|--limit(-burst)? \S+|--(ct)?state NEW(?= )/g;
const targets: Readonly<Record<string, string>> = { DROP: "refuse", REJECT: "refuse", RETURN: "return" };

function parseRule(text: string, index: number): ListedRule {
  const [, matches = "", target = ""] = /^(.*?)-[jg] (\S+)/.exec(text.replace(general, "")) ?? [];
  const scope = matches.trim() === "" ? "all" : /^\s*(! )?-i \S+\s*$/.test(matches) ? "link" : "some";
  return { place: index + 1, text, target: targets[target] ?? target, scope };
}

/** Reads what `iptables -S` prints. */
export function parseIptables(listing: string, family: Family): Table[] {
  const found = new Map<string, { policy: string; rules: string[] }>();
  for (const line of lines(listing)) {
    const [, command, name = "", rest = ""] = /^-([PNA]) (\S+) ?(.*)/.exec(line) ?? [];
    if (command === "A") found.get(name)?.rules.push(rest);
    else if (command) found.set(name, { policy: rest, rules: [] });
  }
  const chains = [...found].map(([name, { policy, rules }]): ListedChain => ({
    name,
    hook: hooks.find((hook) => hook.toUpperCase() === name),
    dropsByPolicy: policy === "DROP",
    rules: rules.map(parseRule),
  }));
  // ufw leaves its chains behind, empty, when it is turned off.
  const isUfw = chains.some(({ name, rules }) => /^ufw6?-before-input$/.test(name) && rules.length > 0);
  return summariseTable({ firewall: isUfw ? "ufw" : "iptables", name: "filter", family }, chains);
}

const states = { established: "RELATED,ESTABLISHED", translated: "DNAT" };

function format(list: RuleList, rule: Rule): string {
  const { from, to, protocol, ports, connection, asNode } = rule;
  const words = [
    `-A ${chainOf(list)}`,
    from && `-s ${from}`,
    to && `-d ${to}`,
    protocol && `-p ${protocol}`,
    ports && `--dport ${ports.replace("-", ":")}`,
    connection && `-m conntrack --ctstate ${states[connection]}`,
    `-m comment --comment ${markOf(list, rule)} -j ${asNode ? chainOf("nodes") : "ACCEPT"}`,
  ];
  return words.filter(Boolean).join(" ");
}

/** One transaction for `iptables-restore --noflush`. With no `openings`, it takes out all that is keeladm's. */
export function iptablesChanges(table: Table, openings: Openings | undefined): string[] {
  const [lists, spare] = [openings ? listsFor(table, openings) : [], spareChains(table, openings)];
  const jumps = table.gates.flatMap(({ chain, hook, end, jumps: present, isOpen }) => {
    const jump = `-j ${chainOf(hook)}`;
    if (!openings) return present.map(() => `-D ${chain} ${jump}`);
    return isOpen ? [] : [end === undefined ? `-A ${chain} ${jump}` : `-I ${chain} ${end} ${jump}`];
  });
  return [
    "*filter",
    ...[...lists.map(([list]) => chainOf(list)), ...spare].map((name) => `:${name} - [0:0]`),
    ...lists.flatMap(([list, rules]) => rules.map((rule) => format(list, rule))),
    ...jumps,
    ...spare.map((name) => `-X ${name}`),
    "COMMIT",
  ];
}
