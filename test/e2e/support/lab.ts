import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stringify } from "yaml";
import { run } from "../../../src/clients/host/run.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { Connections } from "../../../src/clients/ssh/connections.ts";
import { keeladmHome } from "../../../src/home.ts";
import { consoleTail } from "../../../src/providers/local/container.ts";
import { containerId, LocalHosts } from "../../../src/providers/local/local-hosts.ts";
import { Switch } from "../../../src/providers/local/network.ts";
import { readState } from "../../../src/providers/local/state.ts";
import { keeladmWith } from "./cli.ts";
import { never, packages, scratchFolder, version, withCache } from "./machine.ts";

/** Servers for a `hosts:` file. keeladm is told nothing of them but what a user would write. */
export class Lab {
  folder = scratchFolder();
  file = join(this.folder, "cluster.yaml");
  knownHostsFile = join(this.folder, "known_hosts");
  /** Its home folder holds only the package cache, so all that it knows is in the file. */
  #env = { KEELADM_HOME: withCache(scratchFolder()), HOME: scratchFolder(), SSH_AUTH_SOCK: "" };
  keeladm = keeladmWith(["-f", this.file], { env: this.#env });
  #hosts;
  #targets = new Map();
  #connections = new Connections({ directory: "/", signal: never });
  #version;

  constructor(name, kubernetesVersion = version) {
    this.#hosts = new LocalHosts(keeladmHome(), name, never);
    this.#version = kubernetesVersion;
    this.identityFile = join(this.#hosts.folder, "id_ed25519");
  }

  async boot(...names) {
    await this.bootFrom((await packages(this.#version)).hostImage, ...names);
  }

  /** One at a time, which spares the shared kernel. A host that exists keeps its disk. */
  async bootFrom(hostImage, ...names) {
    for (const name of names)
      await this.#hosts.boot(name, { pool: "lab", routeOut: false, image: async () => hostImage });
    for (const host of await this.#hosts.list()) this.#targets.set(host.name, host);
    await this.#reconnect();
  }

  /** Lets the hosts reach a hosted control plane's gateway, in another local cluster. */
  openWayTo = (gateway) => this.#hosts.openWayTo(gateway);

  async powerOff(...names) {
    await this.#reconnect();
    for (const name of names) await this.#hosts.powerOff(name);
  }

  /**
   * A container that reboots only stops. While `work` runs, this starts those hosts again, as their firmware would.
   * Returns what `work` does, and the names of the hosts in the order in which they went down.
   */
  async withFirmware(work) {
    const stopped = async () => (await this.#hosts.list()).flatMap(({ name, running }) => (running ? [] : name));
    const [off, rebooted, done] = [await stopped(), [], new AbortController()];
    const watching = (async () => {
      for (; !done.signal.aborted; await sleep(1000))
        for (const name of (await stopped()).filter((each) => !off.includes(each))) {
          rebooted.push(name);
          await this.#hosts.boot(name, { pool: "lab", routeOut: false });
        }
    })();
    const result = await work().finally(async () => {
      done.abort();
      await watching;
      await this.#reconnect();
    });
    return { result, rebooted };
  }

  /** A new operating system at the same address, with a new host key. */
  async reinstall(name, hostImage?) {
    await this.#reconnect();
    await this.#hosts.delete(name);
    await (hostImage ? this.bootFrom(hostImage, name) : this.boot(name));
  }

  async setLink(name, state) {
    await this.#onSwitch(`link set host${this.#targets.get(name).number} ${state}`);
  }

  /** Plugs `eth1` of each host into a second segment, which this machine is not on. */
  async addSegment(...names) {
    await this.#onSwitch("link add bridge1 up type bridge");
    for (const name of names) {
      const pid = await this.firstProcess(name);
      await this.#onSwitch(
        `link add second${this.#targets.get(name).number} up master bridge1 type veth peer name eth1 netns ${pid}`,
      );
      await this.sh(name, "ip link set eth1 up");
    }
  }

  /**
   * Takes IPv4 from the hosts, and puts them in a range kept for examples. This machine's own network stays out of it:
   * only the command line that this returns, which runs in the switch's namespace, reaches them from then on.
   */
  async moveToIpv6(...names) {
    const inRange = (number) => `2001:db8::${number}`;
    await this.#onSwitch("link set lo up");
    await this.#onSwitch(`address add ${inRange(1)}/64 dev bridge0 nodad`);
    for (const name of names) {
      const target = this.#targets.get(name);
      const address = inRange(target.number);
      await this.sh(name, `ip address add ${address}/64 dev eth0 nodad; ip route add default via ${inRange(1)}`);
      await this.sh(name, `echo nameserver ${inRange(1)} >/etc/resolv.conf`);
      await this.atConsole(name, "ip -4 address flush dev eth0");
      this.#targets.set(name, { ...target, address });
    }
    return keeladmWith(["-f", this.file], { env: this.#env, within: (await this.#switch()).inside([]) });
  }

  /** Its id on this machine. */
  firstProcess = async (name) => JSON.parse(await run(thisMachine(), ["runc", "state", await this.#id(name)])).pid;

  #id = async (name) => containerId(await readState(this.#hosts.folder), name);
  #switch = async () => new Switch(thisMachine(), this.#hosts.folder, await readState(this.#hosts.folder));

  async #onSwitch(command) {
    await run(thisMachine(), (await this.#switch()).inside(["ip", ...command.split(" ")]));
  }

  /** An address on the hosts' segment. This machine is 254. */
  onSegment = (number) => [...this.#targets.values()][0].address.replace(/\d+$/, number);
  address = (name) => this.#targets.get(name).address;
  hostKey = (name) => readFileSync(this.#targets.get(name).ssh.knownHostsFile, "utf8").split(" ").slice(1, 3).join(" ");

  host(name) {
    const { address, ssh } = this.#targets.get(name);
    return this.#connections.host({ address, ssh });
  }

  /** Another build of the command line, on this lab's file. */
  keeladmAt(program) {
    return keeladmWith(["-f", this.file], { env: this.#env }, program);
  }

  /** Runs a line of shell as root, past keeladm. */
  async sh(name, line, input = "") {
    return (await run(await this.host(name), ["bash", "-euo", "pipefail", "-c", line], { input })).trim();
  }

  /** The same with no SSH, as at its console. */
  async atConsole(name, line) {
    return (
      await run(thisMachine(), ["runc", "exec", await this.#id(name), "bash", "-euo", "pipefail", "-c", line])
    ).trim();
  }

  /** What a host last printed at its console, which is all that a dead kernel leaves. */
  lastWords = (name) => consoleTail(join(this.#hosts.folder, "hosts", name), 80);

  /** `controlPlanes` and `workers` are the hosts' names. `spec`, `control` and `worker` add to the file and its two pools. */
  write({ name = "lab", controlPlanes, workers = [], spec = {}, control = {}, worker = {}, morePools = [] }) {
    const pools = [
      { name: "control", role: "control-plane", hosts: controlPlanes?.map(this.address), ...control },
      ...(workers.length > 0 ? [{ name: "worker", role: "worker", hosts: workers.map(this.address), ...worker }] : []),
      ...morePools,
    ];
    const ssh = {
      user: "root",
      identityFile: this.identityFile,
      knownHostsFile: "./known_hosts",
      configFile: "/dev/null",
    };
    const kubernetes = { version: this.#version, ...spec.kubernetes };
    writeFileSync(
      this.file,
      stringify({
        apiVersion: "keeladm/v1",
        kind: "Cluster",
        metadata: { name },
        spec: { ssh, pools, ...spec, kubernetes },
      }),
    );
  }

  async close() {
    await this.#connections.close();
    await this.#hosts.deleteAll();
  }

  async #reconnect() {
    await this.#connections.close();
    this.#connections = new Connections({ directory: "/", signal: never });
  }
}
