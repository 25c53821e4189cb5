import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { keeladmHome } from "../../../src/home.ts";
import { Connections } from "../../../src/host/connections.ts";
import { run } from "../../../src/host/run.ts";
import { thisMachine } from "../../../src/host/this-machine.ts";
import { LocalHosts } from "../../../src/machines/local/local-hosts.ts";
import { Switch } from "../../../src/machines/local/network.ts";
import { readState } from "../../../src/machines/local/state.ts";
import { keeladmWith } from "./cli.ts";
import { never, packages, scratchFolder, version, withCache } from "./machine.ts";

/** Servers for a `hosts:` file. keeladm is told nothing of them but what a user would write. */
export class Lab {
  folder = scratchFolder();
  file = join(this.folder, "cluster.yaml");
  knownHostsFile = join(this.folder, "known_hosts");
  /** Its home folder holds only the package cache, so all that it knows is in the file. */
  keeladm = keeladmWith(["-f", this.file], {
    env: { KEELADM_HOME: withCache(scratchFolder()), HOME: scratchFolder(), SSH_AUTH_SOCK: "" },
  });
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
    const { hostImage } = await packages(this.#version);
    await Promise.all(
      names.map((name) => this.#hosts.boot(name, { pool: "lab", routeOut: false, image: async () => hostImage })),
    );
    for (const host of await this.#hosts.list()) this.#targets.set(host.name, host);
    await this.#reconnect();
  }

  async powerOff(...names) {
    await this.#reconnect();
    await Promise.all(names.map((name) => this.#hosts.powerOff(name)));
  }

  /** A new operating system at the same address, with a new host key. */
  async reinstall(name) {
    await this.#reconnect();
    await this.#hosts.delete(name);
    await this.boot(name);
  }

  async setLink(name, state) {
    const network = new Switch(thisMachine(), this.#hosts.folder, await readState(this.#hosts.folder));
    await run(thisMachine(), network.inside(["ip", "link", "set", `host${this.#targets.get(name).number}`, state]));
  }

  address = (name) => this.#targets.get(name).address;
  hostKey = (name) => readFileSync(this.#targets.get(name).ssh.knownHostsFile, "utf8").split(" ").slice(1, 3).join(" ");

  host(name) {
    const { address, ssh } = this.#targets.get(name);
    return this.#connections.host({ address, ssh });
  }

  /** Runs a line of shell as root, past keeladm. */
  async sh(name, line, input = "") {
    return (await run(await this.host(name), ["bash", "-euo", "pipefail", "-c", line], { input })).trim();
  }

  /** `controlPlanes` and `workers` are the hosts' names. `spec`, `control` and `worker` add to the file and its two pools. */
  write({ name = "lab", controlPlanes, workers = [], spec = {}, control = {}, worker = {} }) {
    const pools = [
      { name: "control", role: "control-plane", hosts: controlPlanes.map(this.address), ...control },
      ...(workers.length > 0 ? [{ name: "worker", role: "worker", hosts: workers.map(this.address), ...worker }] : []),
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
