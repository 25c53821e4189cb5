import { isDeepStrictEqual } from "node:util";
import type { KubeClient } from "./client.ts";
import type { KubeObject } from "./objects.ts";

const watchSeconds = 60;

export interface MirrorSettings<Raw, Item> {
  readonly path: string;
  readonly query?: Record<string, string>;
  /** What is kept of an object. With `undefined`, nothing is. */
  readonly pick: (object: Raw) => Item | undefined;
  /** Gets what has changed, both as it was and as it is. After a listing it gets nothing, since anything may have. */
  readonly onChange: (changed?: readonly Item[]) => unknown;
  /** Each time that the watch is renewed. */
  readonly onRound?: () => unknown;
}

const keyOf = ({ metadata: { namespace, name } }: KubeObject): string => (namespace ? `${namespace}/${name}` : name);

/** A copy of a collection, which stays as it is while the API is away. */
export class Mirror<Raw extends KubeObject, Item> {
  /** By NAME or NAMESPACE/NAME. */
  items: ReadonlyMap<string, Item> = new Map();
  hasListed = false;
  readonly #settings: MirrorSettings<Raw, Item>;

  constructor(settings: MirrorSettings<Raw, Item>) {
    this.#settings = settings;
  }

  /** Ends only by throwing. */
  async follow(api: KubeClient): Promise<never> {
    const { path, query, pick, onChange, onRound } = this.#settings;
    const listed = await api.list(path, (object: Raw) => [keyOf(object), pick(object)] as const, query);
    const items = new Map(listed.items.filter((entry): entry is [string, Item] => entry[1] !== undefined));
    [this.items, this.hasListed] = [items, true];
    await onChange();
    for (let { resourceVersion } = listed; ; await onRound?.()) {
      for await (const { type, object } of api.watch<Raw>(path, resourceVersion, watchSeconds, query)) {
        resourceVersion = object.metadata.resourceVersion ?? resourceVersion;
        if (type === "BOOKMARK") continue;
        const [before, after] = [items.get(keyOf(object)), type === "DELETED" ? undefined : pick(object)];
        // Most events are heartbeats and other changes to what is not kept.
        if (isDeepStrictEqual(before, after)) continue;
        if (after === undefined) items.delete(keyOf(object));
        else items.set(keyOf(object), after);
        await onChange([before, after].filter((item) => item !== undefined));
      }
    }
  }
}
