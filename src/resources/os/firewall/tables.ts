import type { Family } from "../../../spec/cidr.ts";
import {
  familyOfRule,
  hasMarks,
  hooks,
  markOf,
  marksIn,
  type Hook,
  type Openings,
  type Rule,
  type RuleList,
} from "./openings.ts";

// An accept in one table does not override a drop in another. So keeladm's chains go into the owner's own tables, and
// are entered just before the default verdict: whatever the owner or a network policy decides by name comes first.

export interface ListedRule {
  /** What it is known by: its handle, or its number. */
  readonly place: number;
  readonly text: string;
  /** `refuse`, `return`, the chain that it leads to, or anything else. */
  readonly target: string;
  /** `link` if it tells packets apart by nothing but the link that they came by. */
  readonly scope: "all" | "link" | "some";
}

export interface ListedChain {
  readonly name: string;
  readonly hook: Hook | undefined;
  readonly dropsByPolicy: boolean;
  readonly rules: readonly ListedRule[];
}

/** A base chain that refuses by default, or has been made to lead to keeladm's. */
export interface Gate {
  readonly chain: string;
  readonly hook: Hook;
  /** The place of the rule that gives the default verdict, unless the policy does. */
  readonly end: number | undefined;
  /** The places of the rules that lead to keeladm's chain. */
  readonly jumps: readonly number[];
  /** One of those comes before the end. */
  readonly isOpen: boolean;
}

export interface Table {
  /** As its owner knows it. */
  readonly firewall: "ufw" | "iptables" | "nftables";
  /** nft's words for it, such as `inet filter`. */
  readonly name: string;
  /** `undefined` for both. */
  readonly family: Family | undefined;
  readonly gates: readonly Gate[];
  readonly ownChains: readonly string[];
  readonly marks: readonly string[];
}

export const chainOf = (list: RuleList): string => `KEELADM-${list.toUpperCase()}`;
const ownNames = new Set([...hooks, "nodes" as const].map(chainOf));

function refusesTheRest({ target, scope }: ListedRule, chains: readonly ListedChain[]): boolean {
  if (scope === "some") return false;
  if (target === "refuse") return true;
  const rules = chains.find(({ name }) => name === target)?.rules ?? [];
  const last = rules.find((rule) => rule.target === "return" || (rule.target === "refuse" && rule.scope === "all"));
  return last?.target === "refuse";
}

/** From here on, ufw logs every packet as blocked. */
const endsUfw = ({ target }: ListedRule): boolean => /^ufw6?-after-(input|forward|output)$/.test(target);

function gateOf({ name, hook, dropsByPolicy, rules }: ListedChain, chains: readonly ListedChain[]): Gate[] {
  if (!hook) return [];
  const refusal = rules.find((rule) => refusesTheRest(rule, chains));
  const jumps = rules.filter(({ target }) => target === chainOf(hook));
  if (!dropsByPolicy && !refusal && jumps.length === 0) return [];
  const end = rules.find((rule) => rule === refusal || endsUfw(rule));
  const isOpen = jumps.some((jump) => !end || rules.indexOf(jump) < rules.indexOf(end));
  return [{ chain: name, hook, end: end?.place, jumps: jumps.map(({ place }) => place), isOpen }];
}

/** Gives nothing for a table that is in nobody's way and has nothing of keeladm's. */
export function summariseTable(
  table: Pick<Table, "firewall" | "name" | "family">,
  chains: readonly ListedChain[],
): Table[] {
  const gates = chains.flatMap((chain) => gateOf(chain, chains));
  const own = chains.filter(({ name }) => ownNames.has(name));
  const marks = own.flatMap(({ rules }) => rules.flatMap(({ text }) => marksIn(text)));
  return gates.length + own.length > 0 ? [{ ...table, gates, ownChains: own.map(({ name }) => name), marks }] : [];
}

/** The lists that a table needs, with their rules of its family. One that is led to comes before those that lead to it. */
export function listsFor({ gates, family }: Table, openings: Openings): [RuleList, Rule[]][] {
  const needed = hooks.filter((hook) => gates.some((gate) => gate.hook === hook));
  return [...(needed.includes("input") ? ["nodes" as const] : []), ...needed].map((list) => [
    list,
    openings[list].filter((rule) => !family || (familyOfRule(rule) ?? family) === family),
  ]);
}

export function isTableOpen(table: Table, openings: Openings, exact: boolean): boolean {
  const lists = listsFor(table, openings);
  const wanted = lists.flatMap(([list, rules]) => rules.map((rule) => markOf(list, rule)));
  return table.gates.every(({ isOpen }) => isOpen) && hasMarks(table.marks, wanted, exact);
}

/** Chains of keeladm's that nothing needs any more. */
export function spareChains(table: Table, openings: Openings | undefined): string[] {
  const needed = openings ? listsFor(table, openings).map(([list]) => chainOf(list)) : [];
  return table.ownChains.filter((name) => !needed.includes(name));
}
