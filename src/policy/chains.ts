// Tables of nftables whose chains are named by their rules, so that a list of names tells what the kernel lacks.
//
// They have no sets or maps, not even anonymous ones. An nft before 1.0.6.1 crashes on any set that 1.1.3 or later has
// made, and kube-proxy's image has long held such an nft.
import { sha256 } from "../clients/host/files.ts";

export const policyTable = "keeladm-policy";

export interface Chain {
  readonly name: string;
  /** Most chains are in the kernel already, and are never spelt out. */
  readonly rules: () => readonly string[];
  /** Those to which its rules jump. */
  readonly targets: readonly Chain[];
}

/** A whole rule, or what a packet must match to go on to a chain. */
export type Step = string | { readonly match: string; readonly target: Chain; readonly comment?: string };

export const chainName = (kind: string, content: string): string => `${kind}-${sha256(content).slice(0, 20)}`;

export function chain(kind: string, steps: readonly Step[]): Chain {
  const rules = steps.map((step) => {
    if (typeof step === "string") return step;
    const comment = step.comment === undefined ? "" : ` comment "${step.comment.slice(0, 120)}"`;
    return `${step.match} jump ${step.target.name}${comment}`.trimStart();
  });
  const targets = steps.flatMap((step) => (typeof step === "string" ? [] : step.target));
  return { name: chainName(kind, rules.join("\n")), rules: () => rules, targets };
}

export interface Hook {
  readonly name: string;
  /** As `forward priority -2`. */
  readonly at: string;
  readonly root: Chain;
}

export type TableFamily = "inet" | "bridge";

/** A family with no hooks has no table. */
export type Ruleset = Readonly<Record<TableFamily, readonly Hook[]>>;

export const noRules: Ruleset = { inet: [], bridge: [] };

/** Each comes after those to which it jumps. */
export function chainsOf(hooks: readonly Hook[]): Map<string, Chain> {
  const found = new Map<string, Chain>();
  const visit = (each: Chain): void => {
    if (found.has(each.name)) return;
    each.targets.forEach(visit);
    found.set(each.name, each);
  };
  for (const { root } of hooks) visit(root);
  return found;
}

/** The names of a table's chains, from what `nft list chains` prints. */
function listedIn(listing: string, table: string): Set<string> | undefined {
  const part = listing.split(/^table /m).find((each) => each.startsWith(`${table} {`));
  return part === undefined ? undefined : new Set(part.match(/(?<=^\tchain )\S+/gm));
}

/**
 * One transaction for `nft -f`, which is empty if there is nothing to do. It declares each chain that it names, so it also
 * works for an nft that reads nothing from the kernel. With `anew`, it trusts no chain that is there.
 */
export function* transaction(wanted: Ruleset, listing: string, anew: boolean): Generator<string> {
  for (const [family, hooks] of Object.entries(wanted)) {
    const table = `${family} ${policyTable}`;
    const listed = listedIn(listing, table);
    if (listed && (anew || hooks.length === 0)) yield* [`add table ${table}`, `delete table ${table}`];
    if (hooks.length > 0) yield* changesTo(table, hooks, (!anew && listed) || new Set());
  }
}

function* changesTo(table: string, hooks: readonly Hook[], present: ReadonlySet<string>): Generator<string> {
  const chains = chainsOf(hooks);
  const missing = [...chains.values()].filter(({ name }) => !present.has(name));
  const spare = [...present].filter((name) => !chains.has(name) && !hooks.some((hook) => hook.name === name));
  if (missing.length + spare.length === 0 && hooks.every(({ name }) => present.has(name))) return;

  yield `add table ${table}`;
  const named = [...missing.flatMap((each) => [...each.targets, each]), ...hooks.map(({ root }) => root)];
  for (const name of new Set([...named.map((each) => each.name), ...spare])) yield `add chain ${table} ${name}`;
  for (const { name, rules } of missing) for (const rule of rules()) yield `add rule ${table} ${name} ${rule}`;
  for (const { name, at, root } of hooks) {
    yield `add chain ${table} ${name} { type filter hook ${at}; }`;
    yield `flush chain ${table} ${name}`;
    yield `add rule ${table} ${name} jump ${root.name}`;
  }
  for (const verb of ["flush", "delete"]) for (const name of spare) yield `${verb} chain ${table} ${name}`;
}
