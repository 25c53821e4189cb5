import { createInterface } from "node:readline";
import { hasStatus, HttpClient, HttpError, unlessNotFound, type Dial, type Request } from "../http.ts";
import { pathOf, type KubeObject, type Manifest } from "./objects.ts";
import { retrying, type RetryPolicy } from "./retry.ts";

/** PEM texts. */
export interface Credentials {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

export interface WatchEvent<T> {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK";
  readonly object: T;
}

interface Page<T> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  /** An empty list of metadata has `null`. */
  readonly items: T[] | null;
}

/** For a list's `accept`. */
export const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/** In every API server's certificate, whatever address it is reached at. */
export const apiServerName = "kubernetes";

export function apiConnection(dial: Dial, credentials: Credentials): HttpClient {
  return new HttpClient("the API server", dial, { ...credentials, servername: apiServerName });
}

export class KubeClient {
  readonly #http: HttpClient;
  readonly #retryPolicy: RetryPolicy;

  constructor(http: HttpClient, retryPolicy: RetryPolicy) {
    this.#http = http;
    this.#retryPolicy = retryPolicy;
  }

  async send<T>(request: Request): Promise<T> {
    return retrying(this.#retryPolicy, request, (each) => this.#http.json<T>(each));
  }

  async get<T>(path: string): Promise<T | undefined> {
    return this.send<T>({ path }).catch(unlessNotFound);
  }

  /** Reads in pages and keeps only what `pick` takes, so that a large cluster costs little memory. */
  async list<T, Picked>(
    path: string,
    pick: (item: T) => Picked,
    query: Record<string, string> = {},
    accept?: string,
  ): Promise<{ items: Picked[]; resourceVersion: string }> {
    const items: Picked[] = [];
    for (let next = ""; ;) {
      const page = await this.send<Page<T>>({
        path: `${path}?${new URLSearchParams({ ...query, limit: "200", continue: next }).toString()}`,
        accept,
      });
      items.push(...(page.items ?? []).map(pick));
      if (!page.metadata.continue) return { items, resourceVersion: page.metadata.resourceVersion };
      next = page.metadata.continue;
    }
  }

  /** Ends by itself after `seconds`. Throws if `resourceVersion` is too old to resume from. */
  async *watch<T extends KubeObject>(
    path: string,
    resourceVersion: string,
    seconds: number,
    selectors: Record<string, string> = {},
  ): AsyncGenerator<WatchEvent<T>> {
    const query = new URLSearchParams({
      ...selectors,
      watch: "1",
      resourceVersion,
      allowWatchBookmarks: "true",
      timeoutSeconds: `${seconds}`,
    });
    const request = { path: `${path}?${query.toString()}`, seconds: seconds + 15 };
    const response = await retrying(this.#retryPolicy, request, (each) => this.#http.open(each));
    try {
      for await (const line of createInterface({ input: response })) {
        const event = JSON.parse(line) as WatchEvent<T> | { type: "ERROR"; object: { message: string; code: number } };
        if (event.type === "ERROR") throw new HttpError(`the watch ended: ${event.object.message}`, event.object.code);
        yield event;
      }
    } finally {
      response.destroy();
    }
  }

  /** Server-side apply: keeladm owns the fields that it names, and leaves the others. */
  async apply(manifest: Manifest, at: string = pathOf(manifest)): Promise<void> {
    const path = `${at}?fieldManager=keeladm&force=true`;
    await this.send({ method: "PATCH", path, body: manifest, contentType: "application/apply-patch+yaml" });
  }

  async patch(path: string, body: object): Promise<void> {
    await this.send({ method: "PATCH", path, body, contentType: "application/merge-patch+json" });
  }

  /** Reads an object and patches it, again if someone else changed it in between. */
  async update<T extends KubeObject>(
    path: string,
    change: (current: T) => { metadata?: object; spec?: object },
  ): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const current = await this.send<T>({ path });
      const patch = change(current);
      try {
        return await this.patch(path, {
          ...patch,
          metadata: { ...patch.metadata, resourceVersion: current.metadata.resourceVersion },
        });
      } catch (error) {
        if (!hasStatus(error, 409) || attempt === 20) throw error;
      }
    }
  }

  async delete(path: string): Promise<void> {
    await this.send({ method: "DELETE", path }).catch(unlessNotFound);
  }
}
