import { randomBytes } from "node:crypto";
import type { Streamed } from "../../clients/host/files.ts";
import type { Argv, Host } from "../../clients/host/host.ts";
import { CommandError, run } from "../../clients/host/run.ts";
import type { Proxy } from "../proxy.ts";
import type { Artifact, Publication } from "../source.ts";
import { fetchAndFeed, Reach } from "./fetch.ts";
import { Spool, type Parcel } from "./spool.ts";
import { Links, Spread } from "./spread.ts";

/** The command that takes an artifact of this size as its input. */
export type Consumer = (size: number) => Argv;

/** A host that can be given programs and images. */
export interface Recipient extends Host {
  receive(artifact: Artifact, command: Consumer): Promise<void>;
}

/** Everything goes over the host's own connection. */
export const sentDirectly = (host: Host): Recipient => ({
  label: host.label,
  start: (argv) => host.start(argv),
  receive: async (artifact, command) => feed(host, await artifact.content(), command),
});

async function feed(host: Host, content: Streamed, command: Consumer): Promise<void> {
  await run(host, command(content.size), { input: content.open() });
}

export interface CourierOptions {
  readonly proxy: () => Promise<Proxy | undefined>;
  readonly report: (text: string) => void;
}

/** What the hosts that are changed at the same time hold for each other. */
class Round {
  readonly key: string = randomBytes(32).toString("hex");
  readonly spools: Promise<Spool | undefined>[] = [];
  readonly current = new Map<Host, Promise<Spool | undefined>>();
  readonly links = new Links<Spool>();
  readonly parcels = new Map<string, { readonly parcel: Parcel; readonly spread: Spread<Spool> }>();
  readonly hosts: number;

  constructor(hosts: number) {
    this.hosts = hosts;
  }
}

/**
 * Takes the first way that works: the host downloads for itself, takes the file from another host, or is sent it. So
 * the operator's machine sends each file once at most, unless the hosts cannot reach each other.
 */
export class Courier {
  readonly #options: CourierOptions;
  readonly #reach = new Reach();
  readonly #reported = new Set<string>();
  #round: Round | undefined;

  constructor(options: CourierOptions) {
    this.#options = options;
  }

  /**
   * While `work` changes so many hosts, they keep what they receive. Nothing of it is left afterwards, and
   * at any other time a file is sent directly.
   */
  async during<T>(hosts: number, work: () => Promise<T>): Promise<T> {
    const round = (this.#round = new Round(hosts));
    try {
      return await work();
    } finally {
      this.#round = undefined;
      await Promise.allSettled(round.spools.map(async (spool) => (await spool)?.close()));
    }
  }

  /** `address` is where the other hosts reach it. */
  recipient(host: Host, address: string): Recipient {
    return { ...sentDirectly(host), receive: (artifact, command) => this.#deliver(host, address, artifact, command) };
  }

  async #deliver(host: Host, address: string, artifact: Artifact, command: Consumer): Promise<void> {
    const round = this.#round;
    if (!round) return feed(host, await artifact.content(), command);
    const spool = (): Promise<Spool | undefined> => this.#spoolOf(round, host, address);
    if (artifact.publication && (await this.#download(host, spool, artifact.publication, command))) return;
    const content = await artifact.content();
    const own = round.hosts > 1 ? await spool() : undefined;
    const parcel = own?.reserve(content.size) && (await this.#passOn(round, own, content, artifact.isPublic));
    return own && parcel ? own.feed(parcel, command(content.size)) : feed(host, content, command);
  }

  #spoolOf({ spools, current, key }: Round, host: Host, address: string): Promise<Spool | undefined> {
    const known = current.get(host);
    if (known) return known;
    const spool = Spool.open(host, address, key).then((opened) => {
      if (opened instanceof Spool) {
        void opened.ended.then(() => current.delete(host));
        return opened;
      }
      this.#reportOnce("spool", `${host.label} is sent its files from here: ${opened.refusal}`);
      return undefined;
    });
    spools.push(spool);
    current.set(host, spool);
    return spool;
  }

  async #download(
    host: Host,
    spool: () => Promise<Spool | undefined>,
    publication: Publication,
    command: Consumer,
  ): Promise<boolean> {
    const proxy = await this.#options.proxy();
    const own = (await this.#reach.of(host, publication, proxy)) ? await spool() : undefined;
    if (!own) return false;
    const failure = await fetchAndFeed(own, publication, proxy, command);
    if (failure === undefined) return true;
    this.#reach.lose(host, publication);
    this.#reportOnce(
      new URL(publication.server.url).origin,
      `${host.label} gets its files through this machine: ${failure}`,
    );
    return false;
  }

  async #passOn(round: Round, spool: Spool, content: Streamed, isPublic: boolean): Promise<Parcel | undefined> {
    const { parcel, spread } = round.parcels.get(content.id) ?? {
      parcel: { name: `${randomBytes(16).toString("hex")}.${isPublic ? "public" : "private"}`, content },
      spread: new Spread(round.links),
    };
    round.parcels.set(content.id, { parcel, spread });
    const ways = {
      fromOperator: () => spool.upload(parcel),
      fromPeer: async (holder: Spool) => {
        const failure = await spool.take(parcel, holder);
        if (failure) this.#reportOnce("peers", `${failure}; this machine sends what hosts cannot pass on`);
        return failure === undefined;
      },
    };
    // A spool that is full or gone is no reason to do without the file.
    const hasArrived = await spread
      .join(spool, ways)
      .catch((error: unknown) => (error instanceof CommandError ? false : Promise.reject(error)));
    return hasArrived ? parcel : undefined;
  }

  /** A hundred hosts behind one firewall have one thing to say. */
  #reportOnce(topic: string, text: string): void {
    if (!this.#reported.has(topic)) this.#options.report(text);
    this.#reported.add(topic);
  }
}
