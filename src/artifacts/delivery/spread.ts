// Who gets a file from whom, so that the operator's machine sends it once.

/** How a host can get the file. */
export interface Ways<Peer> {
  /** Returns whether the file arrived whole. */
  readonly fromPeer: (holder: Peer) => Promise<boolean>;
  readonly fromOperator: () => Promise<void>;
}

/** With two, the holders treble in each round, and no link is shared by many. */
const maxServed = 2;
/** One miss may be the other host's fault. */
const maxMisses = 2;
/** So many misses and no success mean that the hosts cannot reach each other, and more tries would only cost time. */
const hopelessMisses = 6;

/** What has been learnt of the network between the hosts. It holds for all files. */
export class Links<Peer> {
  readonly #misses: { readonly taker: Peer; readonly holder: Peer }[] = [];
  #hasWorked = false;

  note(taker: Peer, holder: Peer, hasWorked: boolean): void {
    if (hasWorked) this.#hasWorked = true;
    else this.#misses.push({ taker, holder });
  }

  isCutOff(peer: Peer): boolean {
    if (!this.#hasWorked && this.#misses.length >= hopelessMisses) return true;
    return this.#misses.filter(({ taker }) => taker === peer).length >= maxMisses;
  }

  mayTry(taker: Peer, holder: Peer): boolean {
    const missed = this.#misses.filter((miss) => miss.holder === holder);
    return missed.length < maxMisses && !missed.some((miss) => miss.taker === taker);
  }
}

/** One file on its way to many hosts. */
export class Spread<Peer> {
  readonly #links: Links<Peer>;
  /** With how many hosts each serves now. */
  readonly #holders = new Map<Peer, number>();
  readonly #waiting: (() => void)[] = [];
  #isUploading = false;

  constructor(links: Links<Peer>) {
    this.#links = links;
  }

  /** Makes `taker` a holder. Returns false, with nothing sent, if it cannot take part. */
  async join(taker: Peer, ways: Ways<Peer>): Promise<boolean> {
    try {
      while (!this.#holders.has(taker)) {
        if (this.#links.isCutOff(taker)) return false;
        const usable = [...this.#holders].filter(([holder]) => this.#links.mayTry(taker, holder));
        const [idlest] = usable.filter(([, served]) => served < maxServed).sort(([, a], [, b]) => a - b);
        if (idlest) await this.#take(taker, idlest[0], ways);
        else if (usable.length === 0 && !this.#isUploading) await this.#upload(taker, ways);
        else await new Promise<void>((wake) => this.#waiting.push(wake));
      }
      return true;
    } finally {
      this.#wake();
    }
  }

  async #take(taker: Peer, holder: Peer, { fromPeer }: Ways<Peer>): Promise<void> {
    const count = (change: number): unknown => this.#holders.set(holder, (this.#holders.get(holder) ?? 0) + change);
    count(1);
    const hasWorked = await fromPeer(holder).finally(() => count(-1));
    this.#links.note(taker, holder, hasWorked);
    if (hasWorked) this.#holders.set(taker, 0);
    else this.#wake();
  }

  async #upload(taker: Peer, { fromOperator }: Ways<Peer>): Promise<void> {
    this.#isUploading = true;
    await fromOperator().finally(() => (this.#isUploading = false));
    this.#holders.set(taker, 0);
  }

  #wake(): void {
    for (const wake of this.#waiting.splice(0)) wake();
  }
}
