import { describe, expect, test } from "vitest";
import { planOf } from "../../src/engine/plan.ts";
import { decodeSavedPlan, holdTo, savedPlanOf } from "../../src/engine/saved-plan.ts";
import { manifestPath } from "../../src/kubeadm/paths.ts";
import { inputsOf } from "../../src/operations/desired-state.ts";
import { encodeRecord } from "../../src/stored.ts";
import { drift, podWith } from "../model/histories.ts";
import { closedFirewall } from "../model/os.ts";
import { apply, reviewed, runningCluster, scheduled } from "../model/runs.ts";
import { addressOf, clusterOf, World } from "../model/world.ts";

const refused = (text, done = []) => ({ outcome: "refused", done, refusals: [expect.stringContaining(text)] });

async function reviewedChange() {
  const world = await runningCluster(3, 2);
  world.file.kubernetes.apiServer = { extraArgs: { "client-secret": "s3cret-value" } };
  return { world, ...(await reviewed(world, { prune: false, deleteUnmanagedPods: false })) };
}

test("it holds no secret, and is read back as it was written", async () => {
  const { saved } = await reviewedChange();
  const text = encodeRecord(saved);
  expect(text).toContain("client-secret");
  expect(text).not.toContain("s3cret-value");
  expect(decodeSavedPlan(text, "plan.json")).toEqual(saved);
});

describe("with an add-on", () => {
  const addon = { name: "site", digest: "1", objects: [] };

  /** Saves the plan for one observation. `later` holds another against it, as in the middle of its run. */
  async function savedFor(digest, observed) {
    const world = await runningCluster(1, 0);
    world.addons = [{ name: "site", position: 0, digest, objects: [] }];
    const roundOf = (more) => {
      const state = { ...world.observe(), ...more };
      return [scheduled(world, { extras: { addons: { wanted: [addon] } }, state }), state];
    };
    const saved = savedPlanOf(...roundOf(observed), world.file, { prune: false, deleteUnmanagedPods: false });
    const review = holdTo(saved, world.file);
    review(...roundOf(observed));
    return { saved, shown: planOf(roundOf(observed)[0]), later: (more) => () => review(...roundOf(more)) };
  }

  test("it holds no value of an object that was edited, whatever its name", async () => {
    const values = [{ path: "data.greeting", from: "open sesame", to: "xyzzy" }];
    const addonDrift = new Map([["site", [{ object: "ConfigMap a/b", deleted: false, values }]]]);
    const { saved, shown } = await savedFor("1", { addonDrift });
    expect(shown.actions[0].values).toMatchObject([{ from: "open sesame", to: "xyzzy" }]);
    expect(encodeRecord(saved)).toContain("data.greeting");
    expect(encodeRecord(saved)).not.toMatch(/sesame|xyzzy/);
  });

  test("it stops before it overwrites an object that has appeared during the run", async () => {
    const overwriting = (...overwritten) => ({
      addonEffects: { installs: new Map([["site", { losses: [], overwritten }]]), removals: new Map() },
    });
    const { later } = await savedFor("0", overwriting("ConfigMap a/seen"));
    expect(later(overwriting())).not.toThrow();
    expect(later(overwriting("ConfigMap a/seen", "ConfigMap a/new"))).toThrow("the plan lacks what is due next");
  });
});

test("what it is made from holds a bundle's contents, and not its place", async () => {
  const inputsWith = (path, sha256) =>
    inputsOf(
      clusterOf(new World(1, 0).file),
      { contents: new Map() },
      { supply: { bundles: async () => [{ path, parts: [{ name: "kubelet", sha256 }] }] } },
    );
  expect(await inputsWith("/a/k8s.tar", "1")).toEqual(await inputsWith("/b/k8s.tar", "1"));
  expect(await inputsWith("/a/k8s.tar", "1")).not.toEqual(await inputsWith("/a/k8s.tar", "2"));
});

test.each([["{}"], [""], ['{"formatVersion": 1, "actions": []}']])("%j is no plan", (text) => {
  expect(() => decodeSavedPlan(text, "plan.json")).toThrow("plan.json is not a saved plan");
});

test("it is refused once the file has changed, even in a value that it does not show", async () => {
  const { world, options } = await reviewedChange();
  world.file.kubernetes.apiServer.extraArgs["client-secret"] = "another";
  expect(options).toThrow("the plan is stale");
});

test.each([
  ["a service has stopped", (world) => (world.host("worker-1").activeUnits = [])],
  ["a host was reinstalled", (world) => world.wipe("worker-2")],
  [
    "a manifest was edited",
    (world) => drift(world.host("cp-1"), manifestPath("kube-apiserver"), podWith("--v=9"), podWith()),
  ],
  ["it has been run", (world) => apply(world)],
])("it is refused once %s", async (_, move) => {
  const { world, options } = await reviewedChange();
  await move(world);
  expect(await apply(world, options())).toEqual(refused("the plan is stale"));
});

test("an election does not make it stale", async () => {
  const { world, options } = await reviewedChange();
  world.leader = world.memberAt(addressOf("cp-3")).id;
  expect((await apply(world, options())).outcome).toBe("converged");
});

test("it stops before a change that has become due during the run", async () => {
  const { world, options } = await reviewedChange();
  const held = options();
  let rounds = 0;
  const review = (...args) => {
    held.review(...args);
    // After the round that asks for consent, this is the one that runs the first stage.
    if (++rounds === 2) world.host("worker-1").activeUnits = [];
  };
  expect(await apply(world, { ...held, review })).toEqual(
    refused("worker-1: start-services", ["update-control-plane cp-2"]),
  );
});

test("one that prunes holds the change to the firewalls that follows", async () => {
  const world = await runningCluster(1, 2);
  world.host("cp-1").firewall = closedFirewall();
  await apply(world);
  world.unlist("worker-2");
  const { options } = await reviewed(world, { prune: true, deleteUnmanagedPods: false });
  const { outcome, done } = await apply(world, options());
  expect([outcome, done.at(-1)]).toEqual(["converged", "configure-os cp-1"]);
});
