import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { hasStatus, HttpError } from "../../clients/http.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { heldLease, type Lease } from "../../clients/kube/lease.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { nameIn, type Place } from "../../state/hosted/place.ts";
import type { ClusterLock } from "../control-plane.ts";
import type { HostAccess } from "../host-access.ts";
import { describeHolder, lockedBy } from "../hosts/locks.ts";

export interface LeaseTiming {
  readonly renewMs: number;
  /** A run that has not renewed for this long stops. */
  readonly giveUpMs: number;
  /** Another takes over once it has seen no renewal for this long. */
  readonly takeOverMs: number;
}

const usualTiming: LeaseTiming = { renewMs: 2000, giveUpMs: 20_000, takeOverMs: 30_000 };

/**
 * The lock of a hosted cluster: a Lease beside its pods. Whether its holder lives is told by watching it, and not by its
 * time, so two operators' clocks need not agree.
 */
export class LeaseLock implements ClusterLock {
  readonly #session: Pick<HostAccess, "signal" | "emit" | "stop">;
  readonly #hosting: () => Promise<KubeClient>;
  readonly #timing: LeaseTiming;
  readonly #name: string;
  readonly #leases: string;
  /** A program may start two runs in one millisecond. */
  readonly #holder = `${describeHolder()} in run ${randomBytes(4).toString("hex")}`;
  readonly #released = new AbortController();
  #renewing: Promise<Lease | undefined> | undefined;
  #failure = "its namespace does not exist";

  constructor(
    session: Pick<HostAccess, "signal" | "emit" | "stop">,
    hosting: () => Promise<KubeClient>,
    place: Place,
    timing: LeaseTiming = usualTiming,
  ) {
    this.#session = session;
    this.#hosting = hosting;
    this.#timing = timing;
    this.#name = nameIn(place, "lock");
    this.#leases = `/apis/coordination.k8s.io/v1/namespaces/${place.namespace}/leases`;
  }

  async acquire(): Promise<boolean> {
    if (this.#renewing) return false;
    try {
      const lease = await this.#take(await this.#hosting());
      this.#renewing = this.#keep(lease);
      return true;
    } catch (error) {
      // Observing the hosting cluster then says what is wrong with it.
      if (!(error instanceof HttpError)) throw error;
      this.#failure = error.message;
      return false;
    }
  }

  require(): void {
    if (!this.#renewing) throw new KeeladmError(`the cluster cannot be locked: ${this.#failure}`);
  }

  expectLoss(): void {}

  async release(): Promise<void> {
    this.#released.abort();
    const lease = await this.#renewing;
    this.#renewing = undefined;
    if (!lease) return;
    const body = { preconditions: { resourceVersion: lease.metadata.resourceVersion } };
    // One that stays runs out by itself.
    await (await this.#hosting()).send({ method: "DELETE", path: this.#path, body }).catch(() => {});
  }

  get #path(): string {
    return `${this.#leases}/${this.#name}`;
  }

  #write(api: KubeClient, over: Lease | undefined): Promise<Lease> {
    const body = heldLease(
      { name: this.#name, holder: this.#holder, seconds: Math.ceil(this.#timing.takeOverMs / 1000) },
      over,
    );
    return api.send(
      over ? { method: "PUT", path: this.#path, body, seconds: 5 } : { method: "POST", path: this.#leases, body },
    );
  }

  async #take(api: KubeClient): Promise<Lease> {
    const { renewMs, takeOverMs } = this.#timing;
    let [first, since, noted]: [Lease | undefined, number, boolean] = [undefined, 0, false];
    for (;;) {
      const lease = await api.get<Lease>(this.#path);
      if (!first) [first, since] = [lease, performance.now()];
      const [holder = "", waitedMs] = [lease?.spec?.holderIdentity, performance.now() - since];
      const isOwn = holder === this.#holder;
      if (lease && !isOwn && lease.metadata.resourceVersion !== first?.metadata.resourceVersion)
        throw lockedBy(holder, { label: `the Lease ${this.#name}` });
      if (!lease || isOwn || waitedMs > takeOverMs) {
        const taken = await this.#write(api, lease).catch(unlessConflict);
        if (taken) return taken;
      } else {
        if (!noted && waitedMs > 2 * renewMs) {
          this.#session.emit({ type: "note", text: `waiting for the lock of ${holder} to run out` });
          noted = true;
        }
        await sleep(renewMs / 4, undefined, { signal: this.#session.signal });
      }
    }
  }

  /** Returns the Lease as it was last written, unless it was lost. */
  async #keep(first: Lease): Promise<Lease | undefined> {
    const { renewMs, giveUpMs } = this.#timing;
    let [lease, renewedAt] = [first, performance.now()];
    while (await sleep(renewMs, true, { signal: this.#released.signal }).catch(() => false)) {
      const [api, asked] = [await this.#hosting(), performance.now()];
      try {
        // A renewal whose answer was lost has given it another version.
        const renewed = await this.#write(api, lease).catch(async (error: unknown) => {
          const current = hasStatus(error, 409) ? await api.get<Lease>(this.#path) : undefined;
          if (current?.spec?.holderIdentity !== this.#holder) throw error;
          return this.#write(api, current);
        });
        [lease, renewedAt] = [renewed, asked];
      } catch (error) {
        if (!hasStatus(error, 404, 409) && performance.now() - renewedAt < giveUpMs) continue;
        const hint = "Run the command again: it carries on from here.";
        this.#session.stop(new KeeladmError(`the cluster's lock was lost: ${messageOf(error)}`, { hint }));
        return undefined;
      }
    }
    return lease;
  }
}

function unlessConflict(error: unknown): undefined {
  if (!hasStatus(error, 409)) throw error;
}
