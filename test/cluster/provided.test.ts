import { expect, test } from "vitest";
import { identifyDeparted } from "../../src/cluster/identify.ts";
import { creationProblems } from "../../src/cluster/safety/creation.ts";
import { identityProblems } from "../../src/cluster/safety/identity.ts";
import { strandedProblems } from "../../src/cluster/safety/inventory.ts";
import { assess } from "../../src/cluster/situation.ts";
import { runningCluster } from "./model-apply.ts";
import { freshHost, World } from "./model.ts";

/** The world with no API, and a cloud machine that the file does not ask for. */
function withSurplus(world, facts, fields = {}) {
  const seen = world.look();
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
  return assess(seen.cluster, {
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

test("a machine with another cluster's UID is refused, even with the API down", () => {
  expect(identityProblems(withSurplus(runningCluster(1, 0), undefined, { clusterUid: "other" }))).toMatchObject([
    { host: "old-1", unsafe: true },
  ]);
});

test("a cloud's node cannot leave once the file has no pool from that cloud", () => {
  const leaving = [{ name: "old-1", entry: { provider: "openstack" } }];
  expect(strandedProblems({ pools: [] }, leaving)).toMatchObject([{ host: "old-1" }]);
  expect(strandedProblems({ pools: [{ openstack: { count: 0 } }] }, leaving)).toEqual([]);
});
