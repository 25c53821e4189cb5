import pLimit from "p-limit";
import { memoized } from "../../memoized.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { balancerOpening, keepMembers, provideBalancer } from "./balancer.ts";
import { Catalog } from "./boot.ts";
import { requireFeasible } from "./check.ts";
import { claimCluster } from "./claim.ts";
import { Cloud } from "./cloud.ts";
import { findCloud } from "./clouds.ts";
import { provideOpening } from "./security-groups.ts";
import { everythingIn, survey, type Survey } from "./survey.ts";
import { readView, type View } from "./view.ts";
import { cloudPools, type Work } from "./work.ts";

/** One cluster's OpenStack project, for one run. */
export class Project {
  readonly cluster: Cluster;
  readonly #signal: AbortSignal;
  /** Machines start together, but what they share is made once. */
  readonly #inTurn = pLimit(1);
  /** A balancer takes minutes, for which no machine should wait to boot. */
  readonly #balancerTurn = pLimit(1);
  readonly #signIn = memoized<void, Promise<{ cloud: Cloud; catalog: Catalog }>>(async () => {
    const cloud = new Cloud(await findCloud(cloudPools(this.cluster)[0]?.openstack ?? {}), this.#signal);
    return { cloud, catalog: new Catalog(cloud) };
  });
  readonly #checked = new WeakMap<View, Promise<void>>();
  /** Kept until this run changes something. */
  #view: Promise<View> | undefined;
  /** As the last turn left it, so that a stage of many machines needs no survey for each. */
  #shared: Survey | undefined;
  #claim: Promise<Survey> | undefined;

  constructor(cluster: Cluster, signal: AbortSignal) {
    this.cluster = cluster;
    this.#signal = signal;
  }

  async work(uid = ""): Promise<Work> {
    return { cloud: (await this.#signIn()).cloud, cluster: this.cluster, uid, signal: this.#signal };
  }

  async catalog(): Promise<Catalog> {
    return (await this.#signIn()).catalog;
  }

  view(): Promise<View> {
    return (this.#view ??= this.#read().then((view) => ((this.#shared = view.found), view)));
  }

  /** Throws unless all that is due can be made. */
  async check(replacing: boolean): Promise<void> {
    const [{ cloud, catalog }, view] = [await this.#signIn(), await this.view()];
    if (!this.#checked.has(view))
      this.#checked.set(view, requireFeasible(cloud, catalog, this.cluster, view, replacing));
    return this.#checked.get(view);
  }

  /** For a change to one machine's own parts. */
  async changing<T>(change: Promise<T>): Promise<T> {
    return change.finally(() => (this.#view = undefined));
  }

  /** For making what machines share. `change` says whether it made anything. Returns the project as it then is. */
  provide(uid: string, change: (work: Work, found: Survey) => Promise<boolean | void>): Promise<Survey> {
    return this.changing(
      this.#inTurn(async () => {
        const work = await this.work(uid);
        let found = this.#shared ?? (await survey(work.cloud, this.cluster));
        this.#shared = undefined;
        // The first change makes the claim, and its outcome holds for the rest.
        if (this.#claim) await this.#claim;
        else if (everythingIn(found).length === 0) found = await (this.#claim = claimCluster(work));
        return (this.#shared = (await change(work, found)) === false ? found : await survey(work.cloud, this.cluster));
      }),
    );
  }

  /** For removing something. It starts from a new survey, and so misses nothing. */
  remove(change: (work: Work, found: Survey) => Promise<void>): Promise<void> {
    const run = async (): Promise<void> => {
      const work = await this.work();
      await change(work, await survey(work.cloud, this.cluster));
    };
    return this.changing(run().finally(() => (this.#shared = undefined)));
  }

  provideBalancer(uid: string): Promise<void> {
    return this.changing(
      this.#balancerTurn(async () => {
        const work = await this.work(uid);
        // A machine may be about to make the group that the balancer's rule goes in.
        await this.provide(uid, (_, found) => provideOpening(work, balancerOpening(this.cluster, found), found));
        await provideBalancer(work, await this.#read());
        await keepMembers(work, await this.#read());
      }),
    );
  }

  async keepMembers(): Promise<void> {
    if (!this.cluster.api.loadBalancer?.octavia) return;
    await this.changing(this.#balancerTurn(async () => keepMembers(await this.work(), await this.#read())));
  }

  async #read(): Promise<View> {
    const { cloud, catalog } = await this.#signIn();
    return readView(cloud, catalog, this.cluster);
  }
}
