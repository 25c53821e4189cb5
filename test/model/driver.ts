// The engine's way to the model. All of the engine and every diff are the real ones: only what a change does is modelled.

import assert from "node:assert/strict";
import { basename } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { cordons } from "../../src/engine/drains.ts";
import { holdsMajority } from "../../src/engine/hosts/locks.ts";
import { reconcile } from "../../src/engine/reconcile.ts";
import { KeeladmError, RefusedError } from "../../src/errors.ts";
import { ports } from "../../src/kubeadm/paths.ts";
import { policiesPath } from "../../src/policy/objects.ts";
import { volumesPath } from "../../src/resources/machine/volumes.ts";
import { rebootRequestPath } from "../../src/resources/reboot/request.ts";
import { findKeyHolder } from "../../src/state/cluster-state.ts";
import { describeProblem } from "../../src/state/problem.ts";
import { encodeRecord } from "../../src/stored.ts";
import { effects, withoutNulls } from "./changes.ts";
import { upkeepEffects } from "./upkeep.ts";
import { clusterOf, runsPod } from "./world.ts";

export const describeChange = ({ kind, node }) => (node ? `${kind} ${node}` : kind);

const killed = new Error("killed");

/** One run of keeladm. `killAfter` counts the steps of its changes. It throws where a safety rule is broken. */
export class ModelRun {
  done = [];
  concurrency = 32;
  #abort = new AbortController();
  signal = this.#abort.signal;
  #world;
  #cluster;
  #options;
  #steps = 0;
  #state;
  /** A kill must not hide it. */
  #violation;

  constructor(world, options, cluster = clusterOf(world.file)) {
    [this.#world, this.#cluster, this.#options] = [world, cluster, options];
  }

  emit({ type, action }) {
    if (type === "action-started") this.done.push(describeChange(action));
  }

  async observe(unchanged) {
    return (this.#state = this.#world.observe(this.#cluster, unchanged));
  }

  async identify({ machine }) {
    return this.#world.factsAt(machine.address);
  }

  requireLock({ controlPlanes }) {
    if (!holdsMajority(controlPlanes.filter(({ facts }) => facts).length, controlPlanes.length))
      throw new RefusedError("no lock");
  }

  context() {
    const world = this.#world;
    const etcd = { members: async () => world.etcdMembers(), moveLeader: async (_, { id }) => (world.leader = id) };
    return {
      signal: this.signal,
      emit() {},
      supply: { verified: async () => {} },
      controlPlane: { etcd: async () => etcd, api: async () => this.#api() },
      hostOf: async () => knockingHost(world),
    };
  }

  /** As much of the API as the engine's own drains use. Pods leave as soon as they are asked after. */
  #api() {
    const world = this.#world;
    const patch = async (path, { metadata, spec }) => {
      await this.#nextStep();
      const node = world.nodes.get(basename(path));
      node.annotations = withoutNulls({ ...node.annotations, ...metadata?.annotations });
      if (spec?.unschedulable !== undefined) node.unschedulable = spec.unschedulable === true;
    };
    return {
      patch,
      get: async (path) =>
        path === rebootRequestPath && world.rebootRequest
          ? { data: { "record.json": encodeRecord(world.rebootRequest) } }
          : undefined,
      update(path, change) {
        const { annotations, unschedulable } = world.nodes.get(basename(path));
        return patch(path, change({ metadata: { annotations }, spec: { unschedulable } }));
      },
      async list(path, _pick, { fieldSelector } = {}) {
        if (path === policiesPath) return { items: world.policies };
        if (path === volumesPath || /(secrets|clusterrolebindings)$/.test(path)) return { items: [] };
        world.pods = world.pods.filter(({ node }) => fieldSelector !== `spec.nodeName=${node}`);
        return { items: fieldSelector ? [] : world.pods.map((pod) => [pod]) };
      },
    };
  }

  isModelled(_change) {
    return true;
  }

  /** The same workflow, with changes that act on the model. */
  modelled({ resources, ...workflow }) {
    const modelled = (resource) => ({
      ...resource,
      diff: (state, hasRun) => {
        const diff = resource.diff(state, hasRun);
        if (resource === cordons) return diff;
        const changes = diff.changes?.map((change) =>
          this.isModelled(change) ? { ...change, execute: change.execute && (() => this.#execute(change)) } : change,
        );
        return { ...diff, changes };
      },
    });
    return { ...workflow, resources: resources.map((group) => [group].flat().map(modelled)) };
  }

  /** The outcome is "converged", "refused", "killed" or "failed". */
  async outcomeOf(running) {
    const ended = await running
      .then(
        ({ failures }) => (failures.length > 0 ? { outcome: "failed" } : { outcome: "converged" }),
        (error) => {
          if (error === killed) return { outcome: "killed" };
          if (!(error instanceof KeeladmError) || /has run \d times|still cannot be read/.test(error.message))
            throw error;
          if (/^[\w, -]+ failed:/.test(error.message)) return { outcome: "failed" };
          const problems = error.problems ?? [error];
          return {
            outcome: "refused",
            refusals: problems.map(({ host, message }) => describeProblem({ host, message })),
          };
        },
      )
      .finally(() => {
        if (this.#violation) throw this.#violation;
      });
    return { ...ended, done: this.done };
  }

  async #execute(change) {
    const world = this.#world;
    const state = this.#state;
    const node = state.nodes.find(({ name }) => name === change.node);
    const subject = {
      world,
      name: change.node,
      host: world.hosts.get(node?.machine.address),
      keyHolder: world.hosts.get(findKeyHolder(state)?.machine.address),
    };
    try {
      checkChange(change, node, subject, this.#options);
      const steps = (function* () {
        yield* { ...effects, ...upkeepEffects }[change.kind](subject, change.input) ?? [];
      })();
      // The changes of a stage run at the same time, so they take their steps in turn.
      do await this.#nextStep();
      while (!takeStep(world, change, steps));
    } catch (error) {
      if (error === killed || error instanceof KeeladmError) throw error;
      // While no etcd answers, a wiped member looks like a new host, so the engine can only try.
      if (!state.etcd && !state.unfounded && !world.hasQuorum && error.cause) throw new KeeladmError(error.message);
      throw (this.#violation ??= error);
    }
  }

  async #nextStep() {
    await Promise.resolve();
    if (this.#steps++ >= (this.#options.killAfter ?? Infinity)) this.#abort.abort(killed);
    this.signal.throwIfAborted();
  }
}

/** It consents to everything, unless `options` has a `confirm`. */
export function runWorkflow(world, workflow, options = {}) {
  const driver = new ModelRun(world, options);
  return driver.outcomeOf(reconcile(driver, driver.modelled(workflow), { confirm: () => true, ...options }));
}

/** All that is asked of a host beyond its facts: at which addresses an etcd answers. It has no manifests to show. */
const knockingHost = (world) => ({
  label: "a modelled host",
  async start(argv) {
    if (argv.includes(`${ports.api}`)) throw new KeeladmError("the model has no network");
    const answering = argv.filter((word) => world.hosts.has(word) && runsPod(world.hosts.get(word), "etcd"));
    const [stdout, stderr] = [answering.join("\n"), ""].map((text) => Readable.from([Buffer.from(text)]));
    return { stdin: new PassThrough().resume(), stdout, stderr, exited: Promise.resolve(0) };
  },
});

/** These leave a host all its data. */
const sparing = ["fence-node", "forget-node"];

function checkChange(change, node, { world, host }, { destroys, ...options }) {
  const [what, { kind }, prune] = [describeChange(change), change, options.prune || node?.machine.replaced];
  if (["reset-host", "delete-node"].includes(kind))
    assert(destroys || (prune && !node.pool), `${what} without prune, or while it is listed`);
  if (node && !node.pool && !sparing.includes(kind))
    assert(prune || destroys, `${what}, which has left the file, without prune`);
  if (node?.pool && ["remove-etcd-member", "clear-node"].includes(kind)) {
    const member = world.memberAt(node.address);
    assert(!(member && world.holdsData(member) && host.record), `${what}, whose etcd member has all its data`);
  }
  if (!change.onHost) return;
  assert(host.up, `${what}, which is dead`);
  assert(!host.foreign, `${what}, which is foreign`);
  if (kind !== "stamp-host") assert(host.identity, `${what} before its stamp`);
  if (kind === "reset-host" && !node.pool)
    assert.equal(host.machineId, node.entry.machineId, `${what}, which is another machine`);
}

function takeStep(world, change, steps) {
  const hadQuorum = world.hasQuorum;
  let finished;
  try {
    finished = steps.next().done;
  } catch (cause) {
    if (cause instanceof KeeladmError) throw cause;
    throw new Error(`${describeChange(change)} failed: ${cause.message}`, { cause });
  }
  // With one or two voters, no restart of etcd can avoid a pause.
  const isPause =
    (change.kind === "update-control-plane" ||
      change.restarts?.includes("etcd") ||
      change.disrupts?.includes("etcd")) &&
    !change.etcd?.removes &&
    world.voters.length <= 2;
  const endsEtcd = change.etcd === "founds" || (change.once && change.removes);
  assert(!hadQuorum || world.hasQuorum || isPause || endsEtcd, `${describeChange(change)} loses etcd's quorum`);
  world.settle();
  return finished;
}
