// Whole lives of a cluster, through the real engine. The model itself fails on any safety rule that is broken on the way.

import assert from "node:assert/strict";
import fc from "fast-check";
import { expect, test } from "vitest";
import { derivedFiles, sharedKeyPaths } from "../../src/kubeadm/control-plane-files.ts";
import { describeChange } from "../model/driver.ts";
import {
  anyKillPoint,
  anyOf,
  anySize,
  describesAnotherCluster,
  edit,
  edits,
  expectToMatchFile,
  mishaps,
  settings,
} from "../model/histories.ts";
import { apply, destroy, plan, recover, renewAll, restore, reviewed, runningCluster } from "../model/runs.ts";
import { addressOf, World } from "../model/world.ts";

const anyKill = fc.option(anyKillPoint, { nil: undefined, freq: 2 });
const round = fc.record({
  befallen: anyOf(mishaps, 2),
  edited: anyOf(edits, 2),
  prune: fc.boolean(),
  killAfter: anyKill,
  disaster: fc.constantFrom("none", "none", "quorum", "all"),
  /** Where the rescue is killed before it is run again. */
  rescueKills: fc.array(fc.noBias(fc.nat(25)), { maxLength: 2 }),
  backsUp: fc.boolean(),
  /** Whether hosts that died come back with their disks, or are reinstalled. */
  comeBack: fc.boolean(),
});

const controlPlaneHosts = (world) => [...world.hosts.values()].filter(({ hostName }) => hostName.startsWith("cp"));

/** Does what the manual says, and nothing that the command line could not. */
class Operator {
  used = new Set();

  constructor(world) {
    this.world = world;
    this.backup = world.backup();
  }

  /** Gives each listed host that is dead or another cluster's a new operating system, unless it comes back. */
  repairHosts(comeBack) {
    for (const host of this.world.listedHosts) {
      if (comeBack) host.up = true;
      if (!host.up || host.foreign) this.world.wipe(host.hostName);
    }
  }

  /** With none, `apply` could only take the file for a new cluster's. */
  leftTraces() {
    return this.world.listedHosts.some(
      ({ up, identity, record }) => up && record && identity.clusterUid === this.backup.manifest.clusterUid,
    );
  }

  async settle(kills) {
    if (!this.leftTraces()) await this.#restore(kills);
    let result;
    for (let attempt = 0; attempt < 6; attempt++) {
      result = await apply(this.world, { prune: true });
      if (result.outcome === "converged") return;
      const refusals = result.refusals?.join() ?? "";
      if (/not in the file, and would stay/.test(refusals))
        this.world.file.controlPlanes.push(refusals.match(/cp-\d/)[0]);
      else if (/cannot be made again/.test(refusals) || !(await this.#recover(kills))) await this.#restore(kills);
      kills = [];
    }
    throw new Error(`the cluster does not converge: ${JSON.stringify(result)}`);
  }

  /** From the first listed control plane that keeladm accepts, with the others shut down. */
  async #recover(kills) {
    const { world } = this;
    if (world.hasQuorum && world.observe().api)
      throw new Error(`apply is refused though the cluster serves: ${plan(world, { prune: true }).refusals.join()}`);
    const survivor = world.file.controlPlanes.find((name) => {
      const { kubernetesFiles, identity } = world.host(name);
      const member = world.memberAt(addressOf(name));
      const isWhole = [...sharedKeyPaths, ...[...derivedFiles.values()].flat()].every((path) =>
        kubernetesFiles.includes(path),
      );
      return isWhole && identity && member && world.holdsData(member) && world.host(name).record;
    });
    if (!survivor) return false;
    for (const { hostName } of controlPlaneHosts(world)) if (hostName !== survivor) world.wipe(hostName);
    for (const killAfter of kills) await recover(world, survivor, { killAfter });
    const { outcome, refusals } = await recover(world, survivor);
    // One that was killed may have got far enough.
    assert(outcome === "converged" || /has its quorum/.test(refusals), `recover: ${outcome} ${refusals}`);
    this.used.add("recover");
    return true;
  }

  async #restore(kills) {
    const { world, backup } = this;
    for (const { hostName } of controlPlaneHosts(world)) world.wipe(hostName);
    world.file.kubernetes.version = backup.manifest.configuration.kubernetesVersion.slice(1);
    // Once the control planes have started, `apply` takes over.
    const hasStarted = () => controlPlaneHosts(world).some(({ manifests }) => manifests.length > 0);
    for (const killAfter of kills) if (!hasStarted()) await restore(world, backup, { killAfter });
    const { outcome, refusals } = hasStarted() ? { outcome: "converged" } : await restore(world, backup);
    assert.equal(outcome, "converged", `restore: ${outcome} ${refusals}`);
    this.used.add("restore");
  }
}

test(
  "through mishaps, edits, kills, recoveries and restores, the same cluster comes to match its file",
  { timeout: settings.numRuns * 2000 },
  async () => {
    const seen = { histories: 0, killed: 0, recover: 0, restore: 0 };
    const property = fc.asyncProperty(
      anySize,
      fc.array(round, { minLength: 1, maxLength: 3 }),
      async (size, rounds) => {
        const world = await runningCluster(...size);
        const [operator, { keys, record }] = [new Operator(world), world];
        for (const { befallen, edited, disaster, rescueKills, backsUp, comeBack, ...options } of rounds) {
          for (const [kind, name] of befallen) mishaps[kind](world.host(name), world, name);
          edit(world, edited);
          if (operator.leftTraces() && (await apply(world, options)).outcome === "killed") seen.killed++;
          const spared = { none: Infinity, quorum: 1, all: 0 }[disaster];
          for (const name of world.file.controlPlanes.slice(spared)) world.host(name).up = false;

          operator.repairHosts(comeBack && disaster === "none");
          await operator.settle(rescueKills);
          expectToMatchFile(world);
          expect([world.keys, world.record.uid]).toEqual([keys, record.uid]);
          if (backsUp) operator.backup = world.backup();
        }
        seen.histories++;
        for (const rescue of operator.used) seen[rescue]++;
      },
    );
    await fc.assert(property, settings);
    if (process.env.MODEL_RUNS) console.info(seen);
    expect(Math.min(...Object.values(seen))).toBeGreaterThan(0);
  },
);

test("destroy, however often it is killed, leaves every host free and no other cluster touched", async () => {
  const property = fc.asyncProperty(
    anySize,
    anyOf(mishaps, 1),
    fc.array(fc.nat(12), { maxLength: 3 }),
    async (size, befallen, kills) => {
      const world = await runningCluster(...size);
      for (const [kind, name] of befallen) mishaps[kind](world.host(name), world, name);
      fc.pre(world.listedHosts.every(({ up }) => up) && !describesAnotherCluster(world));
      for (const killAfter of kills) await destroy(world, { killAfter });
      const { outcome, done } = await destroy(world);
      const isShared = world.listedHosts.some(({ foreign }) => foreign);
      expect(outcome).toBe(isShared ? "refused" : "converged");
      const taken = world.listedHosts.filter(({ identity, hasEtcdData }) => identity ?? hasEtcdData);
      expect(isShared ? done : taken).toEqual([]);
    },
  );
  await fc.assert(property, { ...settings, numRuns: 60 });
});

test("certs renew renews each control plane once, and a killed one is finished by apply", async () => {
  const property = fc.asyncProperty(anySize, fc.nat(10), async (size, killAfter) => {
    const world = await runningCluster(...size);
    expect((await renewAll(world)).done.toSorted()).toEqual(
      world.file.controlPlanes.map((name) => `renew-certificates ${name}`),
    );
    await renewAll(world, { killAfter });
    await apply(world);
    expect(world.listedHosts.filter(({ restartDue }) => restartDue)).toEqual([]);
  });
  await fc.assert(property, { ...settings, numRuns: 20 });
});

test(
  "the plan is what runs: a saved one for a new cluster, or for any edit of the file, needs nothing more",
  { timeout: 600_000 },
  async () => {
    const property = fc.asyncProperty(anySize, fc.boolean(), anyOf(edits, 4), async (size, isNew, edited) => {
      const world = isNew ? new World(...size) : await runningCluster(...size);
      edit(world, edited);
      fc.pre(plan(world, { prune: true }).refusals.length === 0 && (isNew || world.observe().api !== undefined));
      const { saved, options } = await reviewed(world, { prune: true });
      const result = await apply(world, options());
      expect(result).toEqual({ outcome: "converged", done: expect.anything() });
      expect(saved.actions.map(describeChange)).toEqual(expect.arrayContaining(result.done));
      expectToMatchFile(world);
    });
    await fc.assert(property, { ...settings, numRuns: Math.ceil(Math.min(settings.numRuns / 3, 500)) });
  },
);
