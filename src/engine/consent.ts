import { printableDifference } from "../kubeadm/differences.ts";
import { impactOf, keyOf } from "./change.ts";
import type { ScheduledChange } from "./stage.ts";

/** What a user has agreed to: some changes, and what each does. Agreeing to one is agreeing to any lesser one. */
export class Consent {
  readonly #effects = new Set<string>();

  constructor(effects: Iterable<string> = []) {
    for (const effect of effects) this.#effects.add(effect);
  }

  add(changes: readonly ScheduledChange[]): void {
    for (const effect of changes.flatMap(effectsOf)) this.#effects.add(effect);
  }

  covers(change: ScheduledChange): boolean {
    if (!impactOf(change) && this.#effects.has(`adds ${change.node}`)) return true;
    return effectsOf(change).every((effect) => this.#effects.has(effect));
  }
}

/** Each in a line of its own, with no secret. */
export function effectsOf(change: ScheduledChange): string[] {
  const { removes, large, restarts = [], destroys = [], overwrites = [], values = [], partOf, node, adds } = change;
  const effects = [
    "runs",
    ...(removes ? ["removes"] : []),
    ...(large ? ["is large"] : []),
    ...restarts.map((name) => `restarts ${name}`),
    ...destroys.map((name) => `destroys ${name}`),
    ...overwrites.map((name) => `overwrites ${name}`),
    ...(impactOf(change) ? values : []).map(printableDifference).map(({ path, to }) => `sets ${path} to ${to}`),
  ];
  const key = keyOf(partOf === undefined ? change : { kind: partOf, node });
  return [...effects.map((effect) => `${key} ${effect}`), ...(adds === undefined ? [] : [`adds ${adds}`])];
}
