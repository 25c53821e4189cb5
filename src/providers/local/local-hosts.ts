import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, readFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import pLimit from "p-limit";
import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { thisMachine } from "../../clients/host/this-machine.ts";
import { generateKey } from "../../clients/host/tools.ts";
import type { SshTarget } from "../../clients/ssh/arguments.ts";
import { KeeladmError, messageOf, unlessMissing } from "../../errors.ts";
import type { Endpoint } from "../../spec/cluster.ts";
import { allFinished, waitUntilClear } from "../../wait.ts";
import { consoleTail, containerStatus, createContainer, removeContainer, startContainer } from "./container.ts";
import {
  containerKeyPath,
  createDisk,
  hasDisk,
  layOutContainer,
  removeDisk,
  removeFolder,
  type HostImage,
} from "./disk.ts";
import { guestKeyPath, guestUser, layOutGuest, type GuestImage } from "./guest-disk.ts";
import { findAccelerator, removeGuest, startGuest } from "./guest.ts";
import { addressOf, cableName, firstHostNumber, freeSubnet, hardwareAddress, Switch } from "./network.ts";
import { qemuUser, type Accelerator } from "./qemu-config.ts";
import { requireBridgeFiltering, requireRoom, roomIn } from "./requirements.ts";
import { clusterFolder, localClusterNames, readState, saveState, type LocalHost, type LocalState } from "./state.ts";

export interface HostStatus extends LocalHost, SshTarget {
  readonly running: boolean;
}

export interface BootOptions {
  readonly pool: string;
  readonly routeOut: boolean;
  /** Of a hosted control plane. */
  readonly gateway?: Endpoint | undefined;
  /** Asked for only when the host is new. Its kind makes the host a container or a virtual machine. */
  readonly image: () => Promise<HostImage | GuestImage>;
}

/** A host that is on record, and its switch. */
interface Place {
  readonly state: LocalState;
  readonly host: LocalHost;
  readonly network: Switch;
}

const sshdSeconds = { container: 90, guest: 600 };

/** One cluster's hosts on this machine: systemd containers and virtual machines, each with its own sshd. */
export class LocalHosts {
  readonly folder: string;
  readonly #home: string;
  readonly #signal: AbortSignal;
  readonly #machine: Host;
  /** Hosts boot together, but share the state and the switch, and the kernel is given one at a time to clear away. */
  readonly #inTurn = pLimit(1);
  readonly #report: ((text: string) => void) | undefined;
  #accelerator: Promise<Accelerator> | undefined;

  constructor(home: string, cluster: string, signal: AbortSignal, report?: (text: string) => void) {
    this.#report = report;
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
          user: host.vm ? guestUser.name : "root",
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
  async boot(name: string, { pool, routeOut, gateway, image }: BootOptions): Promise<void> {
    const folder = this.#hostFolder(name);
    const newImage = hasDisk(folder) ? undefined : await image();
    const place = await this.#inTurn(() => this.#register(name, pool, routeOut, newImage && "kernel" in newImage));
    if (gateway) await this.openWayTo(gateway);
    const { state, host } = place;
    const address = addressOf(state.subnet, host.number);
    if (!host.vm) requireBridgeFiltering();
    requireRoom(name, await roomIn(this.folder), host);
    if (newImage) {
      const authorizedKey = await readFile(join(this.folder, "id_ed25519.pub"), "utf8");
      const identity = { hostName: name, address, authorizedKey };
      await createDisk(this.#machine, folder, (draft) =>
        "kernel" in newImage
          ? layOutGuest(this.#machine, draft, newImage, identity)
          : layOutContainer(this.#machine, draft, newImage, identity),
      );
    }
    await this.powerOff(name);
    const hostKey = await readFile(`${(host.vm ? guestKeyPath : containerKeyPath)(folder)}.pub`, "utf8");
    await writeFiles(this.#machine, [{ path: join(folder, "known_hosts"), content: `${address} ${hostKey}` }]);
    await (host.vm ? this.#startGuest(place, routeOut) : this.#startContainer(place, routeOut));
    await this.#awaitSshd(place);
  }

  /** If `gateway` is a port on a host of another local cluster, lets this one's hosts reach it. */
  openWayTo(gateway: Endpoint): Promise<void> {
    return this.#inTurn(async () => {
      const own = await readState(this.folder);
      for (const name of await localClusterNames(this.#home)) {
        const folder = clusterFolder(this.#home, name);
        const state = folder === this.folder ? undefined : await readState(folder);
        if (own && state?.hosts.some(({ number }) => addressOf(state.subnet, number) === gateway.host))
          await new Switch(this.#machine, this.folder, own).openWayTo(
            new Switch(this.#machine, folder, state),
            gateway,
          );
      }
    });
  }

  /** Like a power cut. The disk stays. */
  async powerOff(name: string): Promise<void> {
    const state = await readState(this.folder);
    const host = state?.hosts.find((candidate) => candidate.name === name);
    if (!state || !host) return;
    await new Switch(this.#machine, this.folder, state).unplug(host.number);
    const remove = host.vm ? removeGuest : removeContainer;
    await this.#inTurn(() => remove(this.#machine, containerId(state, name), this.#signal));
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

  async #startContainer({ state, host: { name, number }, network }: Place, routeOut: boolean): Promise<void> {
    const [id, folder] = [containerId(state, name), this.#hostFolder(name)];
    const servers = await nameServers(network.gateway(routeOut), routeOut);
    const content = servers.map((server) => `nameserver ${server}\n`).join("");
    await writeFiles(this.#machine, [{ path: join(folder, "upper/etc/resolv.conf"), content, mode: 0o644 }]);
    await network.plugIn(number, await createContainer(this.#machine, { id, hostName: name, folder }), routeOut);
    await startContainer(this.#machine, id);
  }

  async #startGuest({ state, host: { name, number }, network }: Place, routeOut: boolean): Promise<void> {
    const [folder, gateway] = [this.#hostFolder(name), network.gateway(routeOut)];
    const accelerator = await (this.#accelerator ??= this.#chooseAccelerator(join(folder, "kernel")));
    await network.addTap(number, qemuUser);
    await startGuest(this.#machine, {
      id: containerId(state, name),
      hostName: name,
      folder,
      accelerator,
      namespace: network.namespace,
      tap: cableName(number),
      hardwareAddress: hardwareAddress(state.subnet, number),
      address: addressOf(state.subnet, number),
      gateway,
      nameServers: await nameServers(gateway, routeOut),
      routeOut,
    });
  }

  async #chooseAccelerator(kernel: string): Promise<Accelerator> {
    const accelerator = await findAccelerator(this.#machine, async () => kernel);
    if (accelerator === "tcg")
      this.#report?.(
        "KVM cannot run a guest here, so virtual machines are emulated: slowly, and best with longer timeouts",
      );
    return accelerator;
  }

  async #awaitSshd({ state, host: { name, number, vm } }: Place): Promise<void> {
    const obstacle = async (): Promise<string | undefined> => {
      const refusal = await sshdObstacle(addressOf(state.subnet, number));
      if (refusal === undefined || (await containerStatus(this.#machine, containerId(state, name))) === "running")
        return refusal;
      const lastWords = await consoleTail(this.#hostFolder(name));
      throw new KeeladmError([`local host ${name} stopped as it booted`, ...lastWords].join("\n"));
    };
    await waitUntilClear(obstacle, {
      what: `sshd on ${name}`,
      seconds: vm ? sshdSeconds.guest : sshdSeconds.container,
      signal: this.#signal,
      intervalMs: vm ? 500 : 100,
    });
  }

  /** `vm` is given for a host that has no disk yet, whose kind is still open. */
  async #register(name: string, pool: string, routeOut: boolean, vm: boolean | undefined): Promise<Place> {
    let state = (await readState(this.folder)) ?? (await this.#newState());
    let host = state.hosts.find((candidate) => candidate.name === name);
    if (!host || vm !== undefined) {
      const others = state.hosts.filter((other) => other !== host);
      let number = host?.number ?? firstHostNumber;
      while (others.some((other) => other.number === number)) number++;
      host = { name, pool, number, vm: vm ?? false };
      state = { ...state, hosts: [...others, host] };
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
async function nameServers(gateway: string, routeOut: boolean): Promise<string[]> {
  const paths = routeOut ? ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"] : [];
  const texts = await Promise.all(paths.map((path) => unlessMissing(readFile(path, "utf8"))));
  return [...new Set(texts.join("\n").match(/(?<=^nameserver\s+)(?!127\.)[\d.]+$/gm) ?? [gateway])];
}
