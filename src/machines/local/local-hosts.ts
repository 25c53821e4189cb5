import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, readFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import pLimit from "p-limit";
import { generateKey } from "../../host/tools.ts";
import { messageOf, unlessMissing } from "../../errors.ts";
import { writeFiles } from "../../host/files.ts";
import type { Host } from "../../host/host.ts";
import type { SshTarget } from "../../host/ssh-arguments.ts";
import { thisMachine } from "../../host/this-machine.ts";
import { allFinished, waitUntilClear } from "../../wait.ts";
import { containerStatus, createContainer, removeContainer, startContainer } from "./container.ts";
import { createDisk, hasDisk, readHostKey, removeDisk, removeFolder, type HostImage } from "./disk.ts";
import { addressOf, firstHostNumber, freeSubnet, Switch } from "./network.ts";
import { requireBridgeFiltering, requireRoom, roomIn } from "./requirements.ts";
import { clusterFolder, localClusterNames, readState, saveState, type LocalHost, type LocalState } from "./state.ts";

export interface HostStatus extends LocalHost, SshTarget {
  readonly running: boolean;
}

export interface BootOptions {
  readonly pool: string;
  readonly routeOut: boolean;
  /** Asked for only when the host is new. */
  readonly image: () => Promise<HostImage>;
}

/** One cluster's hosts on this machine: systemd containers under runc, each with its own sshd. */
export class LocalHosts {
  readonly folder: string;
  readonly #home: string;
  readonly #signal: AbortSignal;
  readonly #machine: Host;
  /** Hosts boot together, but share the state and the switch, and the kernel is given one at a time to clear away. */
  readonly #inTurn = pLimit(1);

  constructor(home: string, cluster: string, signal: AbortSignal) {
    this.folder = clusterFolder(home, cluster);
    this.#home = home;
    this.#signal = signal;
    this.#machine = thisMachine({ signal });
  }

  async list(): Promise<HostStatus[]> {
    const state = await readState(this.folder);
    if (!state) return [];
    const identityFile = join(this.folder, "id_ed25519");
    return Promise.all(
      state.hosts.map(async (host) => ({
        ...host,
        address: addressOf(state.subnet, host.number),
        // The user's ssh_config is left out, where a `Host *` could send these connections through a proxy.
        ssh: {
          user: "root",
          identityFile,
          knownHostsFile: join(this.#hostFolder(host.name), "known_hosts"),
          configFile: "/dev/null",
          hostKeys: "strict",
        },
        running: (await containerStatus(this.#machine, containerId(state, host.name))) === "running",
      })),
    );
  }

  /** Makes the host if it is new, and returns when its sshd answers. */
  async boot(name: string, { pool, routeOut, image }: BootOptions): Promise<void> {
    requireBridgeFiltering();
    const folder = this.#hostFolder(name);
    const newImage = hasDisk(folder) ? undefined : await image();
    const { state, host, network } = await this.#inTurn(() => this.#register(name, pool, routeOut));
    const address = addressOf(state.subnet, host.number);
    requireRoom(name, await roomIn(this.folder));
    if (newImage) {
      const authorizedKey = await readFile(join(this.folder, "id_ed25519.pub"), "utf8");
      await createDisk(this.#machine, folder, { image: newImage, hostName: name, address, authorizedKey });
    }
    await this.powerOff(name);
    await writeFiles(this.#machine, [
      { path: join(folder, "known_hosts"), content: `${address} ${await readHostKey(folder)}` },
      {
        path: join(folder, "upper/etc/resolv.conf"),
        content: await resolverConfig(network.gateway(routeOut), routeOut),
        mode: 0o644,
      },
    ]);
    const id = containerId(state, name);
    await network.plugIn(host.number, await createContainer(this.#machine, { id, hostName: name, folder }), routeOut);
    await startContainer(this.#machine, id);
    await waitUntilClear(() => sshdObstacle(address), {
      what: `sshd on ${name}`,
      seconds: 90,
      signal: this.#signal,
      intervalMs: 100,
    });
  }

  async powerOff(name: string): Promise<void> {
    const state = await readState(this.folder);
    const host = state?.hosts.find((candidate) => candidate.name === name);
    if (!state || !host) return;
    await new Switch(this.#machine, this.folder, state).unplug(host.number);
    await this.#inTurn(() => removeContainer(this.#machine, containerId(state, name), this.#signal));
  }

  async delete(name: string): Promise<void> {
    await this.powerOff(name);
    await removeDisk(this.#machine, this.#hostFolder(name));
    await this.#inTurn(async () => {
      const state = await readState(this.folder);
      if (state) await saveState(this.folder, { ...state, hosts: state.hosts.filter((host) => host.name !== name) });
    });
  }

  /** Removes every host, the network and the keys. */
  async deleteAll(): Promise<void> {
    const state = await readState(this.folder);
    if (state) {
      await allFinished(state.hosts.map(({ name }) => this.delete(name)));
      await new Switch(this.#machine, this.folder, state).remove();
    }
    await removeFolder(this.#machine, this.folder);
  }

  async #register(
    name: string,
    pool: string,
    routeOut: boolean,
  ): Promise<{ state: LocalState; host: LocalHost; network: Switch }> {
    let state = (await readState(this.folder)) ?? (await this.#newState());
    let host = state.hosts.find((candidate) => candidate.name === name);
    if (!host) {
      const taken = new Set(state.hosts.map(({ number }) => number));
      let number = firstHostNumber;
      while (taken.has(number)) number++;
      host = { name, pool, number };
      state = { ...state, hosts: [...state.hosts, host] };
      await saveState(this.folder, state);
    }
    const network = new Switch(this.#machine, this.folder, state);
    await network.create();
    await network.setRouteOut(routeOut);
    return { state, host, network };
  }

  async #newState(): Promise<LocalState> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await generateKey(this.#machine, join(this.folder, "id_ed25519"));
    const others = await Promise.all(
      (await localClusterNames(this.#home)).map((name) => readState(clusterFolder(this.#home, name))),
    );
    return {
      id: randomBytes(4).toString("hex"),
      subnet: freeSubnet(others.flatMap((other) => other?.subnet ?? [])),
      hosts: [],
    };
  }

  #hostFolder(name: string): string {
    return join(this.folder, "hosts", name);
  }
}

export const containerId = ({ id }: LocalState, name: string): string => `keeladm-${id}-${name}`;

async function sshdObstacle(address: string): Promise<string | undefined> {
  const socket = connect(22, address);
  try {
    await once(socket, "data", { signal: AbortSignal.timeout(2000) });
    return undefined;
  } catch (error) {
    return messageOf(error);
  } finally {
    socket.destroy();
  }
}

/** With no route out, the gateway refuses each query at once. CoreDNS does not start with no name server at all. */
async function resolverConfig(gateway: string, routeOut: boolean): Promise<string> {
  const paths = routeOut ? ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"] : [];
  const texts = await Promise.all(paths.map((path) => unlessMissing(readFile(path, "utf8"))));
  const reachable = texts.join("\n").match(/^nameserver\s+(?!127\.)[\d.]+$/gm) ?? [`nameserver ${gateway}`];
  return `${[...new Set(reachable)].join("\n")}\n`;
}
