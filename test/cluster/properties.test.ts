import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  anyHost,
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
import { apply, plan, runningCluster } from "../model/runs.ts";
import { names, World } from "../model/world.ts";

/** What each refusal needs to be true of the world. One that fits none of these has no excuse. */
const grounds = [
  [/belongs to|did not make|another CA/, ({ hosts }) => hosts.some(({ foreign }) => foreign)],
  [/no route to host|cannot be reached|may be one of the nodes|^no lock$/, ({ hosts }) => hosts.some(({ up }) => !up)],
  [/lost its quorum|cannot form|belonged to one/, ({ world }) => !world.hasQuorum || !world.observe().api],
  [/would lose the quorum|cost etcd its quorum|etcd is down|etcd does not answer/, hasMemberOut],
  [/not in the file, and would stay/, ({ world }) => world.members.length > 0 && world.observe().departed.length > 0],
  [/creation began with/, ({ hosts }) => hosts.some(({ founding }) => founding)],
  [
    /cannot be made again/,
    ({ hosts }) =>
      hosts.some(
        ({ record, kubernetesFiles }) =>
          record?.controlPlane && !kubernetesFiles.includes("/etc/kubernetes/pki/sa.key"),
      ),
  ],
];

function hasMemberOut({ world }) {
  return world.members.some((member) => !world.runs(member) || member.learner) || !world.observe().etcd;
}

function groundless(world, refusals = []) {
  const state = { world, hosts: [...world.hosts.values()] };
  return refusals.filter((refusal) => !grounds.some(([pattern, holds]) => pattern.test(refusal) && holds(state)));
}

// The model's `apply` itself fails on a lost quorum, a touched foreign host, a reset of the wrong machine, an etcd that
// starts too soon, a removal without prune, an action that cannot succeed, and one that is planned without end.
describe("against a model of a cluster", () => {
  test("whatever befalls the hosts, apply keeps the safety rules, and converges or refuses", async () => {
    const round = fc.record({
      befallen: anyOf(mishaps, 2),
      edited: anyOf(edits, 3),
      prune: fc.boolean(),
      killAfter: fc.option(anyKillPoint, { nil: undefined, freq: 3 }),
    });
    const outcomes = new Set();
    const history = fc.array(round, { minLength: 1, maxLength: 4 });
    const property = fc.asyncProperty(
      anySize,
      fc.option(anyKillPoint, { nil: undefined, freq: 2 }),
      history,
      async (size, killAfter, rounds) => {
        const world = new World(...size);
        await apply(world, { killAfter });
        for (const { befallen, edited, ...options } of rounds) {
          for (const [kind, name] of befallen) mishaps[kind](world.host(name), world, name);
          edit(world, edited);
          if (describesAnotherCluster(world)) return;
          const { outcome, refusals } = await apply(world, options);
          outcomes.add(outcome);
          expect(groundless(world, refusals)).toEqual([]);
          const leftOver = outcome === "converged" ? plan(world, options).outline : [];
          expect(leftOver).toEqual([]);
        }
      },
    );
    await fc.assert(property, settings);
    expect([...outcomes]).toEqual(expect.arrayContaining(["converged", "refused", "killed"]));
  });

  test("with members down, no removal or restart costs the quorum", async () => {
    const some = (maxLength) => fc.subarray(names("cp", 5), { maxLength });
    const size = fc.integer({ min: 3, max: 5 });
    const property = fc.asyncProperty(
      size,
      some(2),
      some(3),
      fc.boolean(),
      async (count, down, removed, restartsEtcd) => {
        const world = await runningCluster(count, 0);
        for (const name of down) world.host(name).up = false;
        // The dead leave the file too, or the lock's own majority would refuse the run before the planner had to.
        for (const name of [...down, ...removed]) edits.remove(world, name);
        if (restartsEtcd) edits["etcd flag"](world, "log");
        const hadQuorum = world.hasQuorum;
        const { outcome } = await apply(world, { prune: true });
        expect(world.hasQuorum).toBe(hadQuorum);
        // With a quorum, the dead go first, and after that nothing stands in the way.
        const isPossible = hadQuorum && world.file.controlPlanes.every((name) => world.host(name).up);
        expect(outcome === "converged").toBe(isPossible);
        if (isPossible) expectToMatchFile(world);
      },
    );
    await fc.assert(property, settings);
  });

  test("a creation that is killed again and again is finished by the next apply", async () => {
    const property = fc.asyncProperty(anySize, fc.array(anyKillPoint, { maxLength: 4 }), async (size, kills) => {
      const world = new World(...size);
      for (const killAfter of kills) await apply(world, { killAfter });
      expect(await apply(world)).toMatchObject({ outcome: "converged" });
      expectToMatchFile(world);
    });
    await fc.assert(property, settings);
  });

  test("so is any edit of the file", async () => {
    const property = fc.asyncProperty(
      anySize,
      anyOf(edits, 4),
      fc.array(anyKillPoint, { maxLength: 4 }),
      async (size, edited, kills) => {
        const world = await runningCluster(...size);
        edit(world, edited);
        // Some edits are refused outright, such as an upgrade that leaves a control plane behind.
        fc.pre(plan(world, { prune: true }).refusals.length === 0 && world.observe().api !== undefined);
        for (const killAfter of kills) await apply(world, { prune: true, killAfter });
        expect(await apply(world, { prune: true })).toEqual({ outcome: "converged", done: expect.anything() });
        expectToMatchFile(world);
      },
    );
    await fc.assert(property, settings);
  });

  test("with three or more control planes, any one host that is damaged is repaired", async () => {
    const mendable = Object.keys(mishaps).filter((kind) => !/^(dies|goes)/.test(kind));
    const size = fc.tuple(fc.integer({ min: 3, max: 5 }), fc.nat(4));
    const additions = anyOf({ add: 0, "API flag": 0, "etcd flag": 0, version: 0 }, 2);
    const property = fc.asyncProperty(
      size,
      fc.constantFrom(...mendable),
      anyHost,
      additions,
      anyKillPoint,
      async (counts, kind, name, edited, killAfter) => {
        const world = await runningCluster(...counts);
        mishaps[kind](world.host(name), world, name);
        edit(world, edited);
        await apply(world, { killAfter });
        expect(await apply(world)).toEqual({ outcome: "converged", done: expect.anything() });
        expectToMatchFile(world);
      },
    );
    await fc.assert(property, settings);
  });

  test("adding one worker is that worker's work alone", async () => {
    const property = fc.asyncProperty(anySize, async ([controlPlanes, workers]) => {
      // With a first worker, the control planes would stop taking pods.
      const world = await runningCluster(controlPlanes, workers + 1);
      world.file.workers.push("worker-9");
      expect((await apply(world)).done).toEqual(["stamp-host worker-9", "prepare-node worker-9", "join-node worker-9"]);
    });
    await fc.assert(property, { ...settings, numRuns: 20 });
  });

  test("neither a plan nor the inventory holds a secret of the file", async () => {
    const property = fc.asyncProperty(anySize, fc.stringMatching(/^s3cret[a-z0-9]{8}$/), async (size, secret) => {
      const world = await runningCluster(...size, { ssh: { sudoPassword: { fromFile: secret } } });
      const extraArgs = { "client-secret": secret, "webhook-url": `https://user:${secret}@example.com/` };
      world.file.kubernetes.apiServer = { extraArgs };
      world.file.workerPool = { kubelet: { extraArgs } };
      const planned = plan(world);
      expect((await apply(world)).outcome).toBe("converged");
      expect(world.entries.size).toBe(size[0] + size[1]);
      const shown = JSON.stringify([planned, [...world.entries.values()]]);
      expect(shown).toContain("client-secret");
      expect(shown).not.toContain(secret);
    });
    await fc.assert(property, { ...settings, numRuns: 20 });
  });
});
