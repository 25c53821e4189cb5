import { expect, test } from "vitest";
import { plan, runningCluster } from "../model/runs.ts";
import { World } from "../model/world.ts";

const chart = (name, digest = "1", namespace = "default") => ({ name, digest, helm: { chart: name, namespace } });
const installed = (name, position, digest = "1") => ({ name, position, digest, helmNamespace: "default", objects: [] });

function addonPlan(world, wanted, { prune = false, hasHelm = true } = {}) {
  const { stages, problems, warnings } = plan(world, { prune, extras: { addons: { wanted, hasHelm } } });
  const steps = stages.flat().map(({ kind, subject, impact }) => [kind, subject, impact].filter(Boolean).join(" "));
  return { steps: [...new Set(steps)], problems: problems.map(({ message }) => message), warnings };
}

const withAddons = async (...addons) => Object.assign(await runningCluster(1, 0), { addons });

test("the network plugin comes before nodes are waited for, and the others after, in order", () => {
  const world = new World(1, 1);
  world.file.network = { cni: "flannel" };
  expect(addonPlan(world, [chart("flannel"), chart("b"), chart("a")]).steps.slice(-7)).toEqual([
    "join-node",
    "record-node",
    "label-node",
    "install-addon flannel",
    "await-ready",
    "install-addon b",
    "install-addon a",
  ]);
});

test("only a change needs confirming, and an unfinished one is carried on", async () => {
  const world = await withAddons(installed("same", 0), installed("changed", 1), installed("unfinished", 2, ""));
  expect(addonPlan(world, [chart("same"), chart("changed", "2"), chart("unfinished")]).steps).toEqual([
    "install-addon changed restart",
    "install-addon unfinished",
  ]);
});

test("add-ons are removed only with prune, the last first", async () => {
  const world = await withAddons(installed("a", 0), installed("b", 1));
  expect(addonPlan(world, [])).toMatchObject({ steps: [], warnings: { length: 2 } });
  expect(addonPlan(world, [], { prune: true }).steps).toEqual(["remove-addon b remove", "remove-addon a remove"]);
  expect(plan(world, { prune: true }).stages).toEqual([]);
});

test("Helm is needed only when a chart changes, and before any host does", async () => {
  expect(addonPlan(await withAddons(installed("a", 0)), [chart("a")], { hasHelm: false }).problems).toEqual([]);
  expect(addonPlan(new World(1, 0), [chart("a")], { hasHelm: false })).toMatchObject({
    steps: [],
    problems: [expect.stringContaining("need Helm")],
  });
});

test("a release cannot move", async () => {
  expect(addonPlan(await withAddons(installed("a", 0)), [chart("a", "1", "other")]).problems).toEqual([
    "the add-on a cannot change from a release in default to a release in other",
  ]);
});

test.each([
  ["", "Namespace", true],
  ["apiextensions.k8s.io", "CustomResourceDefinition", true],
  ["", "PersistentVolume", true],
  ["", "ConfigMap", false],
])(
  "where the cluster has not said what is there, the record tells whether %s %s destroys data",
  async (group, kind, destroys) => {
    const world = await withAddons({ name: "base", position: 0, digest: "1", objects: [{ group, kind, name: "x" }] });
    const planned = (prune) => plan(world, { prune, extras: { addons: { wanted: [], hasHelm: true } } });
    expect([planned(true).largeRemoval, planned(false).largeRemoval]).toEqual([destroys, false]);
    expect(planned(true).actions[0].destroys.includes(`${kind} x`)).toBe(destroys);
  },
);
