import { sha256 } from "../clients/host/files.ts";
import { encodeRecordOnOneLine } from "../stored.ts";
import type { Pod, Policy } from "./objects.ts";
import {
  addressesOf,
  answer,
  isAnswerTo,
  nameOfQuery,
  queriesOf,
  type NamespaceLabels,
  type PeerQuery,
  type PodAddress,
} from "./peer-sets.ts";

/** By their names. */
export const queriesIn = (policies: Iterable<Policy>): Map<string, PeerQuery> =>
  new Map([...policies].flatMap(queriesOf).map((query) => [nameOfQuery(query), query]));

export interface PeerView {
  readonly queries: ReadonlyMap<string, PeerQuery>;
  readonly pods: Iterable<Pod>;
  readonly namespaces: NamespaceLabels;
  /** The SHA-256 of each set's text, by its name. */
  readonly published: ReadonlyMap<string, string>;
}

/** Works out which sets to write, and looks only at those that a change can have touched. */
export class PeerSets {
  /** The SHA-256 of each set that no change has touched since it was worked out. */
  readonly #known = new Map<string, string>();
  #changed: Pod[] = [];

  /** Takes a pod as it was and as it is. */
  podsChanged(pods: readonly Pod[]): void {
    // With so many, it is quicker to work all out anew than to ask which they touch.
    if (this.#changed.length + pods.length > 500) this.forget();
    else this.#changed.push(...pods);
  }

  forget(): void {
    this.#known.clear();
    this.#changed = [];
  }

  /** One at a time, since all of them together may be large. Changes that come meanwhile count in the next round. */
  *due({ queries, pods, namespaces, published }: PeerView): Generator<{ name: string; text: string }> {
    for (const name of this.#known.keys()) {
      const query = queries.get(name);
      if (!query || this.#changed.some((pod) => isAnswerTo(query, pod, namespaces))) this.#known.delete(name);
    }
    this.#changed = [];
    const stale = [...queries].filter(
      ([name]) => !this.#known.has(name) || this.#known.get(name) !== published.get(name),
    );
    const addresses: PodAddress[] = stale.length > 0 ? addressesOf(pods) : [];
    for (const [name] of stale) this.#known.set(name, "");
    for (const [name, query] of stale) {
      const text = encodeRecordOnOneLine({ query, ...answer(query, addresses, namespaces) });
      const digest = sha256(text);
      if (this.#known.has(name)) this.#known.set(name, digest);
      if (digest !== published.get(name)) yield { name, text };
    }
  }
}
