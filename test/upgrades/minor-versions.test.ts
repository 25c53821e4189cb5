import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { ownArchitecture } from "../../src/artifacts/source.ts";
import { holdTo, savedPlanOf } from "../../src/engine/saved-plan.ts";
import { routeOf } from "../../src/resources/upgrade/route.ts";
import { applyInSteps, extras, planInSteps, upstreamCluster } from "./runs.ts";

async function behind(controlPlanes, workers, version = "1.36.2") {
  const world = await upstreamCluster(controlPlanes, workers);
  world.file.kubernetes.version = version;
  return world;
}

const versionsIn = (world) => [
  ...new Set(
    world.listedHosts.flatMap(({ versions, record }) =>
      [versions.kubelet, record.controlPlane?.kubernetesVersion.slice(1) ?? []].flat(),
    ),
  ),
];
const bundle = (kubernetesVersion) => ({
  path: `${kubernetesVersion}.tar`,
  kubernetesVersion,
  architecture: ownArchitecture,
  imageRepository: "registry.k8s.io",
  parts: [],
});

function withBundles(world, ...versions) {
  world.file.artifacts = { bundles: versions.map((version) => `${version}.tar`) };
  return Object.assign(world, { bundles: versions.map(bundle) });
}

test.each([
  ["1.33.9", ["1.33.9"]],
  ["1.34.0", ["1.34.0"]],
  ["1.36.2", ["1.34.11", "1.35.8", "1.36.2"]],
  ["1.38.1", ["1.34.11", "1.35.8", "1.36.4", "1.37.0", "1.38.1"]],
  ["1.32.0", ["1.32.0"]],
])("the route from 1.33.4 to %s", async (version, route) => {
  expect(routeOf((await behind(1, 0, version)).observe())).toEqual(route);
});

test("with bundles, it takes the newest of each minor version", async () => {
  const world = withBundles(await behind(1, 0), "1.34.10", "1.34.9", "1.35.1", "1.36.2");
  expect(routeOf(world.observe())).toEqual(["1.34.10", "1.35.1", "1.36.2"]);
});

test("the plan has the first step in full, a line for each later one, and then the file's add-ons", async () => {
  const wanted = [{ name: "site", digest: "1", helm: { chart: "site", namespace: "default" } }];
  const { actions } = await planInSteps(await behind(1, 0), { extras: extras(wanted) });
  const outline = actions.map(({ kind, subject, values }) =>
    [kind, subject ?? values[0]?.to].filter(Boolean).join(" "),
  );
  expect(outline).toEqual([
    "stage-artifacts",
    "take-snapshot",
    "update-control-plane v1.34.11",
    "configure-cluster v1.34.11",
    "update-kubelet 1.34.11",
    "upgrade-kubernetes 1.35.8",
    "upgrade-kubernetes 1.36.2",
    "install-addon site",
  ]);
  expect(actions.at(-2)).toMatchObject({
    impact: "restart",
    values: [{ path: "kubernetesVersion", from: "v1.35.8", to: "v1.36.2" }],
  });
});

test("four minor versions take one run and one consent, and every node goes through each", async () => {
  const [world, confirm] = [await behind(3, 2, "1.37.0"), vi.fn(() => true)];
  const { outcome, done } = await applyInSteps(world, { confirm });
  expect([outcome, confirm.mock.calls.length, versionsIn(world)]).toEqual(["converged", 1, ["1.37.0"]]);
  const milestones = done.filter((each) => ["configure-cluster", "update-kubelet worker-2"].includes(each));
  expect(milestones).toEqual(Array(4).fill(["configure-cluster", "update-kubelet worker-2"]).flat());
});

test("without consent nothing changes", async () => {
  expect(await applyInSteps(await behind(1, 1), { confirm: () => false })).toMatchObject({
    outcome: "refused",
    done: [],
  });
});

/** A pod that no controller owns appears once the cluster is past its first step. */
const gainingPod = (world, review) => (planned, state) => {
  if (state.cluster.kubernetes.version === "1.34.11" && planned.stages[0]?.[0].kind === "upgrade-kubernetes")
    world.pods = [{ node: "worker-1", name: "default/lone", unmanaged: true }];
  return review?.(planned, state);
};

test("a later step that would do more than upgrade is asked for again", async () => {
  const [world, confirm] = [await behind(1, 1, "1.35.0"), vi.fn().mockReturnValueOnce(true).mockReturnValue(false)];
  const { outcome } = await applyInSteps(world, { confirm, deleteUnmanagedPods: true, review: gainingPod(world) });
  expect([outcome, versionsIn(world)]).toEqual(["refused", ["1.34.11"]]);
  expect(confirm.mock.calls[1][0].actions.flatMap(({ destroys }) => destroys)).toEqual(["the pod default/lone"]);
});

async function savedPlanFor(world, options) {
  let saved;
  await planInSteps(world, {
    ...options,
    review: (planned, state) => void (saved = savedPlanOf(planned, state, world.file, options)),
  });
  return holdTo(saved, world.file);
}

test("a saved plan holds for the whole way, and for no more", async () => {
  const options = { prune: false, deleteUnmanagedPods: true };
  const [plain, changing] = [await behind(3, 1), await behind(3, 1)];
  await applyInSteps(plain, { ...options, review: await savedPlanFor(plain, options) });
  expect(versionsIn(plain)).toEqual(["1.36.2"]);
  const review = gainingPod(changing, await savedPlanFor(changing, options));
  expect((await applyInSteps(changing, { ...options, review })).refusals).toEqual([
    expect.stringContaining("destroys the pod default/lone"),
  ]);
});

test("runs that are killed anywhere get there, and no kubelet is ever two minor versions behind", async () => {
  const property = fc.asyncProperty(
    fc.constantFrom(1, 3),
    fc.array(fc.nat(90), { minLength: 1, maxLength: 5 }),
    async (controlPlanes, kills) => {
      const world = await behind(controlPlanes, 2);
      const review = () => {
        const minors = versionsIn(world).map((version) => Number(version.split(".")[1]));
        expect(Math.max(...minors) - Math.min(...minors)).toBeLessThan(2);
      };
      for (const killAfter of kills)
        expect(["killed", "converged"]).toContain((await applyInSteps(world, { killAfter, review })).outcome);
      expect([(await applyInSteps(world, { review })).outcome, versionsIn(world)]).toEqual(["converged", ["1.36.2"]]);
      expect([...world.nodes.values()].filter(({ unschedulable }) => unschedulable)).toEqual([]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test("a step that was begun with another patch release is finished with that", async () => {
  const world = await behind(3, 0, "1.34.2");
  for (let killAfter = 1; !versionsIn(world).includes("1.34.2"); killAfter++) await applyInSteps(world, { killAfter });
  world.file.kubernetes.version = "1.35.0";
  expect(routeOf(world.observe())).toEqual(["1.34.2", "1.35.0"]);
});

test("a worker that is passed over ends the run at that step", async () => {
  const world = await behind(1, 2);
  Object.assign(world.host("worker-1"), { notReady: true, updateFails: true });
  expect([(await applyInSteps(world)).outcome, versionsIn(world)]).toEqual(["failed", ["1.34.11", "1.33.4"]]);
});

test.each([
  ["a bundle", (world) => withBundles(world, "1.34.3", "1.36.2"), "it needs Kubernetes 1.35.8"],
  ["cgroup v2", (world) => (world.host("worker-1").cgroupV1 = true), "the kubelet of 1.35.8 does not start"],
  [
    "a kubelet that can follow",
    (world) => {
      world.host("worker-1").up = false;
      world.file.kubernetes.version = "1.37.0";
    },
    "worker-1: its kubelet 1.33.4 would stay, and is too old for a control plane of 1.37.0",
  ],
  [
    "a file that suits it",
    (world) => (world.file.kubeadm = { clusterConfiguration: { kubernetesVersion: "v1.36.2" } }),
    "on the way, for Kubernetes 1.35.8",
  ],
])("a later step that lacks %s stops the first", async (_, spoil, message) => {
  const world = await behind(1, 1);
  spoil(world);
  expect(await applyInSteps(world)).toMatchObject({
    done: [],
    refusals: expect.arrayContaining([expect.stringContaining(message)]),
  });
});
