import pLimit from "p-limit";
import { KeeladmError } from "../../errors.ts";
import { memoized } from "../../memoized.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { allFinished } from "../../wait.ts";
import type { Connect, Machine, Machines } from "../machine.ts";
import { needsOf, requireQuota, resolveBoot, resolveNetworks, type Boot, type Networks } from "./check.ts";
import { claimCluster } from "./claim.ts";
import { Cloud } from "./cloud.ts";
import { findCloud } from "./clouds.ts";
import { addressesOf, describeMachines } from "./describe.ts";
import { CloudError } from "./exchange.ts";
import { loginKey } from "./host-keys.ts";
import { provideAddresses, provideShared, type Work } from "./networking.ts";
import { deleteServer, establishTrust, provideServer } from "./servers.ts";
import { everythingIn, survey, type OwnerTag, type Owned, type Survey } from "./survey.ts";
import { cloudPools, isBeyondRepair, parts, partsOf, wantedMachines, type CloudPool } from "./wanted.ts";

/** The machines of the file's `openstack` pools, for one run. The tags on the cloud's resources are its only state. */
export class OpenStackMachines implements Machines {
  readonly #cluster: Cluster;
  readonly #connect: Connect;
  readonly #signal: AbortSignal;
  /** Machines start together, but what they share is made once. */
  readonly #inTurn = pLimit(1);
  readonly #boot = memoized(async (pool: CloudPool): Promise<Boot> => resolveBoot(await this.#signIn(), pool));
  readonly #networks = new Map<CloudPool, Networks>();
  #cloud: Promise<Cloud> | undefined;
  /** Kept until this run changes something. */
  #listed: Promise<Machine[]> | undefined;
  /** The same, for the machines of one stage. */
  #found: Survey | undefined;
  #claim: Promise<Survey> | undefined;

  constructor(cluster: Cluster, connect: Connect, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#connect = connect;
    this.#signal = signal;
  }

  list(): Promise<Machine[]> {
    return (this.#listed ??= this.#list());
  }

  async start({ name = "", pool: poolName }: Machine, uid: string): Promise<void> {
    const pool = cloudPools(this.#cluster).find((candidate) => candidate.name === poolName) as CloudPool;
    const { work, found } = await this.#inTurn(async () => {
      let before = this.#found ?? (await this.#survey());
      const given: Work = {
        cloud: await this.#signIn(),
        cluster: this.#cluster,
        uid,
        pool,
        networks: await this.#networksOf(pool, before),
        boot: () => this.#boot(pool),
        signal: this.#signal,
      };
      this.#found = this.#listed = undefined;
      // The first machine makes the claim, and its outcome holds for the rest.
      if (this.#claim) await this.#claim;
      else if (everythingIn(before).length === 0) before = await (this.#claim = claimCluster(given));
      return {
        work: given,
        found: (this.#found = (await provideShared(given, before)) ? await this.#survey() : before),
      };
    });
    const addresses = await provideAddresses(work, name, found);
    const server = await provideServer(work, name, addresses.port, found);
    await establishTrust(work, server, addressesOf(this.#cluster, addresses).address ?? name, this.#connect);
  }

  async delete(name: string): Promise<void> {
    await this.#remove(await this.#survey(), ({ part }) => part === name);
    await this.#inTurn(async () => {
      const found = await this.#survey();
      const inUse = new Set([
        ...found.ports.map(({ tag }) => tag.pool),
        ...wantedMachines(this.#cluster).map(({ pool }) => pool.name),
      ]);
      await this.#remove(
        found,
        ({ part, pool }) => inUse.size === 0 || (pool !== "" && part === parts.pool(pool) && !inUse.has(pool)),
      );
    });
  }

  async deleteAll(): Promise<void> {
    await this.#remove(await this.#survey(), () => true);
  }

  /** In the order that leaves nothing in use. A port goes after its server, since it is how a server that a listing missed is found. */
  async #remove(found: Survey, isChosen: (tag: OwnerTag) => boolean): Promise<void> {
    const cloud = await this.#signIn();
    const each = (resources: readonly Owned[], remove: (resource: Owned) => Promise<void>): Promise<unknown> => {
      const limit = pLimit(16);
      return allFinished(resources.filter(({ tag }) => isChosen(tag)).map((resource) => limit(remove, resource)));
    };
    this.#found = this.#listed = undefined;
    await each(found.servers, (server) => deleteServer(cloud, server, this.#signal));
    await each(found.floatingIps, ({ id }) => cloud.delete("network", `floatingips/${id}`));
    await each(found.ports, ({ id }) => cloud.delete("network", `ports/${id}`));
    await each(found.serverGroups, ({ id }) => cloud.delete("compute", `os-server-groups/${id}`));
    await each(found.securityGroups, ({ id }) => cloud.delete("network", `security-groups/${id}`));
  }

  async #list(): Promise<Machine[]> {
    const found = (this.#found = await this.#survey());
    const machines = describeMachines(this.#cluster, found);
    const due = machines.filter(
      ({ state, surplus, due: reason }) => !surplus && (state !== "running" || reason !== undefined),
    );
    const obstacle = await this.#check(due, found).catch((error: unknown) => {
      if (!(error instanceof KeeladmError) || (error instanceof CloudError && error.status === undefined)) throw error;
      return error.message;
    });
    return machines.map((machine) => (machine === due[0] && obstacle ? { ...machine, obstacle } : machine));
  }

  /** Before anything is made, and for all of it together. */
  async #check(due: readonly Machine[], found: Survey): Promise<undefined> {
    const names = new Set(due.map(({ name }) => name));
    const wanted = wantedMachines(this.#cluster).filter(({ name }) => names.has(name));
    if (wanted.length === 0) return;
    for (const pool of new Set(wanted.map((each) => each.pool))) {
      await loginKey(pool.ssh, this.#cluster.directory);
      await this.#networksOf(pool, found);
    }
    const orders = await Promise.all(
      wanted.map(async ({ name, pool }) => {
        const { server } = partsOf(found, name);
        return { name, pool, flavor: server && !isBeyondRepair(server) ? undefined : (await this.#boot(pool)).flavor };
      }),
    );
    await requireQuota(await this.#signIn(), needsOf(this.#cluster, orders, found));
  }

  async #networksOf(pool: CloudPool, found: Survey): Promise<Networks> {
    const networks =
      this.#networks.get(pool) ?? (await resolveNetworks(await this.#signIn(), this.#cluster, pool, found));
    this.#networks.set(pool, networks);
    return networks;
  }

  async #survey(): Promise<Survey> {
    return survey(await this.#signIn(), this.#cluster.name);
  }

  #signIn(): Promise<Cloud> {
    return (this.#cloud ??= findCloud(cloudPools(this.#cluster)[0]?.openstack ?? {}).then(
      (settings) => new Cloud(settings, this.#signal),
    ));
  }
}
