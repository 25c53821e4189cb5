import pLimit from "p-limit";
import { KeeladmError } from "../../errors.ts";
import type { JumpHost } from "../../spec/cluster.ts";
import type { Connect, Machine, Machines } from "../machine.ts";
import { provideFloatingIp, providePort, reserveVirtualIps } from "./addresses.ts";
import { addressOf, asJumpHost, sshSettingsOf } from "./describe.ts";
import { needsWayIn, wantsFloatingIp, type WantedMachine } from "./layout.ts";
import { floatingNetworkOf } from "./network.ts";
import { partsOf } from "./parts.ts";
import type { Project } from "./project.ts";
import { groupsOf, isGroupCurrent, provideGroup } from "./security-groups.ts";
import { establishTrust, provideServer, setMetadata } from "./servers.ts";
import type { Survey } from "./survey.ts";
import { isMachinePart, metadataKeys, parts } from "./tags.ts";
import { clearProject, removeParts } from "./teardown.ts";
import type { View } from "./view.ts";
import { cloudPools, needsProject, ownerTagFor, type CloudPool, type Work } from "./work.ts";

type Target = Pick<Machine, "address" | "ssh">;

/** What was last listed, and which of its machines have begun to start. Any of them may have to start the way in. */
interface Listing {
  readonly view: View;
  readonly started: Map<string, Promise<Target>>;
}

/** The machines of the file's `openstack` pools, for one run. */
export class OpenStackMachines implements Machines {
  readonly #project: Project;
  readonly #connect: Connect;
  readonly #inTurn = pLimit(1);
  #listed: Listing | undefined;

  constructor(project: Project, connect: Connect) {
    this.#project = project;
    this.#connect = connect;
  }

  async list(): Promise<Machine[]> {
    this.#listed = { view: await this.#project.view(), started: new Map() };
    return [...this.#listed.view.machines];
  }

  async start({ name }: Machine, uid: string): Promise<void> {
    const listed = this.#listed;
    const wanted = listed?.view.layout.wanted ?? [];
    const machine = wanted.flatMap((each) => [each, each.next ?? []].flat()).find((each) => each.name === name);
    if (!listed || !machine) throw new Error(`${name} was not listed`);
    await this.#started(machine, uid, listed);
    if (machine.pool.role === "control-plane") await this.#project.keepMembers();
  }

  async retire(name: string): Promise<void> {
    await this.#project.remove(async ({ cloud }, found) => {
      const { server } = partsOf(found, name);
      if (server) await setMetadata(cloud, server, metadataKeys.replaced, "true");
    });
    await this.#project.keepMembers();
  }

  async delete(name: string): Promise<void> {
    const { cluster } = this.#project;
    await this.#project.remove((work, found) => removeParts(work, found, ({ part }) => part === name));
    await this.#project.keepMembers();
    await this.#inTurn(() =>
      this.#project.remove(async (work, found) => {
        if (found.ports.length === 0 && !needsProject(cluster)) return clearProject(work, found);
        const inUse = new Set([
          ...found.ports.map(({ tag }) => tag.pool),
          ...cloudPools(cluster).flatMap((pool) => (pool.openstack.count > 0 ? pool.name : [])),
        ]);
        await removeParts(
          work,
          found,
          ({ part, pool }) => pool !== "" && part === parts.pool(pool) && !inUse.has(pool),
        );
      }),
    );
  }

  async deleteAll(): Promise<void> {
    await this.#project.remove((work, found) => removeParts(work, found, ({ part }) => isMachinePart(part)));
  }

  #started(machine: WantedMachine, uid: string, listed: Listing): Promise<Target> {
    const { started } = listed;
    const target = started.get(machine.name) ?? this.#project.changing(this.#provide(machine, uid, listed));
    started.set(machine.name, target);
    return target;
  }

  async #provide(machine: WantedMachine, uid: string, listed: Listing): Promise<Target> {
    const [{ name, pool }, work] = [machine, await this.#project.work(uid)];
    const { cluster } = work;
    const found = await this.#project.provide(uid, (_, before) => provideShared(work, pool, before));
    const port = await providePort(work, machine, found);
    const network = wantsFloatingIp(machine, listed.view.layout) ? floatingNetworkOf(cluster, found, pool) : undefined;
    const floatingIp = await provideFloatingIp(work, { part: name, pool: pool.name, portId: port.id, network }, found);
    const boot = async () => (await this.#project.catalog()).boot(pool.openstack);
    const server = await provideServer(work, { ...machine, port, boot }, found);

    const route = !floatingIp && needsWayIn(cluster, pool) && { jumpHost: await this.#jumpHost(uid, listed) };
    const target = {
      address: addressOf(cluster, { port, floatingIp }) ?? name,
      ssh: { ...sshSettingsOf(pool.ssh), ...route },
    };
    return { ...target, ssh: { ...target.ssh, hostKey: await establishTrust(work, server, target, this.#connect) } };
  }

  async #jumpHost(uid: string, listed: Listing): Promise<JumpHost> {
    const {
      layout: { wayIn },
      machines,
    } = listed.view;
    const seen = machines.find(({ name }) => name === wayIn?.name);
    if (!wayIn || !seen) throw new KeeladmError("no server can be the way in");
    return asJumpHost(seen.state === "running" && !seen.due ? seen : await this.#started(wayIn, uid, listed));
  }
}

/** What a pool's machines share. Returns whether it changed anything. */
async function provideShared(work: Work, pool: CloudPool, found: Survey): Promise<boolean> {
  const stale = groupsOf(work.cluster, pool).filter((wanted) => !isGroupCurrent(wanted, found));
  for (const wanted of stale) await provideGroup(work, wanted, found);
  if (pool.role !== "control-plane") return stale.length > 0;

  // The hard policy would leave a server in ERROR on a cloud with fewer hosts than control planes.
  const server_group = { name: ownerTagFor(work, parts.spread), policy: "soft-anti-affinity" };
  const isSpread = found.serverGroups.length > 0;
  if (!isSpread) await work.cloud.create("compute", "os-server-groups", { server_group });
  return (await reserveVirtualIps(work, pool, found)) || stale.length > 0 || !isSpread;
}
