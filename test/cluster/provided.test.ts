import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { creationProblems } from "../../src/resources/control-plane/creation.ts";
import { identityProblems } from "../../src/resources/machine/identity.ts";
import { strandedProblems } from "../../src/resources/membership/rules.ts";
import { providedMachines } from "../../src/providers/custom.ts";
import { clusterStateOf } from "../../src/state/cluster-state.ts";
import { identifyDeparted } from "../../src/state/identify.ts";
import { allFinished } from "../../src/wait.ts";
import { runningCluster } from "../model/runs.ts";
import { freshHost, World } from "../model/world.ts";

/** The world with no API, and a cloud machine that the file does not ask for. */
function withSurplus(world, facts, fields = {}) {
  const seen = world.observe();
  const machine = {
    name: "old-1",
    pool: "old",
    address: "192.0.2.200",
    ssh: {},
    state: "running",
    surplus: true,
    provider: "openstack",
    ...fields,
  };
  return clusterStateOf(seen.cluster, {
    ...seen,
    api: undefined,
    nodes: [...seen.nodes, ...identifyDeparted([{ machine, facts }], undefined)],
  });
}

test("no cluster is founded beside the machines of a pool that was renamed", () => {
  const [empty, refused] = [
    freshHost("old-1", "192.0.2.200", "m"),
    [{ message: expect.stringContaining("no longer asks for old-1") }],
  ];
  expect(creationProblems(withSurplus(new World(1, 0), { ...empty, hasEtcdData: true }))).toMatchObject(refused);
  expect(creationProblems(withSurplus(new World(1, 0), undefined))).toMatchObject(refused);
  expect(creationProblems(withSurplus(new World(1, 0), empty))).toEqual([]);
});

test("a machine with another cluster's UID is refused, even with the API down", async () => {
  expect(identityProblems(withSurplus(await runningCluster(1, 0), undefined, { clusterUid: "other" }))).toMatchObject([
    { host: "old-1", unsafe: true },
  ]);
});

test("a cloud's node cannot leave once the file has no pool from that cloud", () => {
  const leaving = [{ name: "old-1", entry: { provider: "openstack" } }];
  expect(strandedProblems({ pools: [] }, leaving)).toMatchObject([{ host: "old-1" }]);
  expect(strandedProblems({ pools: [{ openstack: { count: 0 } }] }, leaving)).toEqual([]);
});

test("of two runs that begin one cluster with a provider, only the one that gets the first machine goes on", async () => {
  const made = new Map();
  const provider = {
    list: async () => [...made.values()],
    async create({ name, pool, clusterUid }) {
      // The slower run would be first to the second machine.
      await setTimeout(name.endsWith("1") === (clusterUid === "a") ? 0 : 20);
      if (!made.has(name)) made.set(name, { name, pool, clusterUid, address: name });
    },
  };
  const cluster = { name: "prod", ssh: {}, pools: [{ name: "control", provider: { name: "own", count: 2 } }] };
  const outcomes = await Promise.allSettled(
    ["a", "b"].map(async (uid) => {
      const [machines] = providedMachines(cluster, { own: provider }, async () => ({}), new AbortController().signal);
      await allFinished((await machines.list()).map((machine) => machines.start(machine, uid)));
    }),
  );
  expect(outcomes).toMatchObject([{ status: "fulfilled" }, { reason: { name: "RefusedError" } }]);
  expect([...made.values()].map(({ clusterUid }) => clusterUid)).toEqual(["a", "a"]);
});
