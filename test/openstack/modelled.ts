// The whole of `apply`, with the model's Kubernetes on a cloud's servers. What a change does to the cloud is real.
import assert from "node:assert/strict";
import { basename } from "node:path";
import { reconcile } from "../../src/engine/reconcile.ts";
import { clusterWorkflow } from "../../src/resources/cluster.ts";
import { destroyWorkflow } from "../../src/resources/workflows.ts";
import { ModelRun } from "../model/driver.ts";
import { desiredOf } from "../model/runs.ts";
import { freshHost, World } from "../model/world.ts";

export class CloudWorld extends World {
  /** As the provider last listed them. */
  machines = [];
  /** The cloud's Secret, and how often the pods that read it were restarted. */
  secret;
  restarts = 0;
  /** A host of a server whose name this matches never turns Ready. */
  broken = /^$/;
  /** Called as each round begins. */
  onObserve = () => {};

  constructor() {
    super(0, 0);
  }

  /** The model knows a host by its own address. */
  take(machines) {
    this.machines = machines.map((machine) => ({ ...machine, address: machine.privateAddress ?? machine.address }));
    const running = this.machines.filter(({ state }) => state !== "absent");
    for (const [address, host] of this.hosts) host.up = running.some((machine) => machine.address === address);
    for (const { name, address, providerID } of running)
      if (this.hosts.get(address)?.machineId !== providerID)
        this.hosts.set(address, {
          ...freshHost(name, address, providerID),
          versions: { kubeadm: "1.34.3", kubelet: "1.34.3", node: "22.0.0" },
          notReady: this.broken.test(name),
        });
  }

  machinesOf() {
    return this.machines;
  }

  /** Those that run pods. */
  get serving() {
    return [...this.nodes.values()].filter((node) => this.isReady(node) && !node.unschedulable).map(({ name }) => name);
  }
}

const real = /^(start|replace|retire)-machine$|^delete-(node|machines|volumes)$|network|balancer$|credential|project/;
const isSecret = (path) => path.endsWith("secrets/keeladm-cloud-config");

class CloudRun extends ModelRun {
  #world;
  #opened;

  constructor(world, opened, { signal, ...options }) {
    super(world, options, opened.cluster);
    [this.#world, this.#opened] = [world, opened];
    if (signal) this.signal = AbortSignal.any([this.signal, signal]);
  }

  isModelled({ kind, resource, input }) {
    // The model has no components to ask.
    if (kind === "retire-machine") input.isControlPlane = false;
    return !real.test(kind) || resource === "balancer";
  }

  async observe(unchanged) {
    this.#world.take(await this.#opened.machines.list());
    const state = await super.observe(unchanged);
    this.#world.onObserve(state);
    return state;
  }

  context() {
    const [world, { machines, project }, context] = [this.#world, this.#opened, super.context()];
    const api = async () => {
      const plain = await context.controlPlane.api();
      return {
        ...plain,
        async get(path) {
          const node = path.includes("/nodes/") && world.nodes.get(basename(path));
          if (!node) return isSecret(path) ? world.secret : plain.get(path);
          const conditions = [{ type: "Ready", status: world.isReady(node) ? "True" : "False" }];
          return { metadata: node, spec: node, status: { conditions } };
        },
        apply: async (secret) => void (world.secret = secret),
        patch: async (path, body) =>
          isSecret(path) ? Object.assign(world.secret.metadata, body.metadata) : plain.patch(path, body),
        async delete(path) {
          assert(world.hasQuorum, "the API does not answer");
          if (isSecret(path)) world.secret = undefined;
          else if (path.includes("/pods?")) world.restarts++;
          else if (path.includes("/nodes/")) world.nodes.delete(basename(path));
          else world.entries.delete(basename(path).replace("keeladm-node-", ""));
        },
      };
    };
    const timeout = { seconds: 0, signal: this.signal };
    return { ...context, machines, project, timeout, controlPlane: { ...context.controlPlane, api } };
  }
}

function run(user, world, settings, workflow, options) {
  const driver = new CloudRun(world, user.open(settings, options.signal), options);
  return reconcile(driver, driver.modelled(workflow), { confirm: () => true, ...options });
}

/** It installs no add-on, since the model has no Helm. */
export function applyAll(user, world, settings, options = {}) {
  const extras = { addons: { wanted: [], hasHelm: true }, poolAgent: "" };
  return run(user, world, settings, clusterWorkflow(desiredOf(world, { extras, ...options })), options);
}

export const destroyAll = (user, world, settings, options = {}) =>
  run(user, world, settings, destroyWorkflow(options.deleteVolumes), { ...options, destroys: true });

export async function runningCloud(user, settings) {
  const world = new CloudWorld();
  await applyAll(user, world, settings);
  return world;
}
