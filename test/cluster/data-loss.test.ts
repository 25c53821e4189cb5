// What must never be lost, against the model. test/e2e/data-loss*.test.ts tries the same on real hosts.

import { describe, expect, test } from "vitest";
import { statusOf } from "../../src/operations/status.ts";
import { hostsToReset } from "../../src/resources/membership/teardown.ts";
import { restoreProblems } from "../../src/resources/recovery/restore.ts";
import { describeProblem } from "../../src/state/problem.ts";
import { apply, olderCluster, plan, recover, restore, runningCluster } from "../model/runs.ts";
import { addressOf, loseFile } from "../model/world.ts";

const refusal = (text) => [expect.stringContaining(text)];
const reasons = (world, options) => plan(world, options).actions.map(({ reason }) => reason);

describe("after a restore onto a new host", () => {
  /** The old control plane has newer snapshots than the backup. */
  async function aboutToRestore() {
    const world = await runningCluster(1, 2);
    const backup = world.backup();
    world.host("cp-1").snapshots = [{ name: "new.db" }];
    world.file.controlPlanes = ["cp-7"];
    return { world, backup };
  }

  test("the old one loses its Node and its entry, keeps its disk, and cannot serve again", async () => {
    const { world, backup } = await aboutToRestore();
    // Its etcd is stopped. And its balancer knows the new host, as when that has another old control plane's address.
    Object.assign(world.host("cp-1"), { activeUnits: [], backends: [addressOf("cp-7")] });
    const { outcome, done } = await restore(world, backup);
    expect(outcome).toBe("converged");
    expect(done.filter((step) => step.endsWith("cp-1"))).toEqual(["fence-node cp-1", "forget-node cp-1"]);
    expect(world.host("cp-1")).toMatchObject({ hasEtcdData: true, snapshots: [{ name: "new.db" }], manifests: [] });
    expect([...world.entries.keys(), ...world.nodes.keys()]).not.toContain("cp-1");
    expect(world.host("worker-1").announcedGeneration).toBe(world.host("cp-7").record.etcdGeneration);
  });

  test("it is refused while the old one's etcd answers", async () => {
    const { world, backup } = await aboutToRestore();
    expect(await restore(world, backup)).toEqual({ outcome: "refused", done: [], refusals: refusal("still answers") });
  });

  test("it is refused if the old one boots while the user reads the plan", async () => {
    const { world, backup } = await aboutToRestore();
    world.host("cp-1").up = false;
    const confirm = () => (world.host("cp-1").up = true);
    expect(await restore(world, backup, { confirm })).toEqual({
      outcome: "refused",
      done: [],
      refusals: refusal("still answers"),
    });
  });

  test("a rehearsal touches no host of the cluster that is in service, and nor do its prune and destroy", async () => {
    const { world, backup } = await aboutToRestore();
    // The operator reaches it, and the new host does not.
    Object.assign(world.host("cp-1"), { listeningPorts: [2380], activeUnits: [] });
    world.file.workers = [];
    const onHosts = ({ done }) => done.filter((step) => /^(fence|reset|clear|redirect).* (cp-1|worker)/.test(step));
    expect(onHosts(await restore(world, backup))).toEqual([]);
    expect(hostsToReset(world.observe()).map(({ name }) => name)).toEqual(["cp-7"]);
    expect(onHosts(await apply(world, { prune: true }))).toEqual([]);
    expect(world.host("worker-1").record).toBeDefined();
  });
});

test("a backup of encrypted Secrets is not restored under an API server that could not read them", async () => {
  const world = await olderCluster(1, 0);
  const { uid: clusterUid, configuration } = world.record;
  const backup = {
    clusterName: "prod",
    clusterUid,
    configuration,
    files: [{ path: "/etc/key", encryptsSecrets: true }],
  };
  world.wipe("cp-1");
  expect(restoreProblems(world.observe(), backup).map(describeProblem)).toEqual(refusal("encryption-provider-config"));
  world.file.kubernetes.apiServer = { extraArgs: { "encryption-provider-config": "/etc/key" } };
  expect(restoreProblems(world.observe(), backup)).toEqual([]);
});

describe("a lost file", async () => {
  const file = { kubernetes: { version: "1.33.4", encryptSecrets: true } };
  const paths = (await runningCluster(1, 0, file)).host("cp-1").kubernetesFiles;
  const isOnlyCopy = (path) => /(ca\.key|[-/](etcd\/|proxy-)ca\.crt|sa\.key|encryption\.yaml)$/.test(path);

  test.each(paths)("%s on two of three control planes is written again, and nothing else happens", async (path) => {
    const world = await runningCluster(3, 0, file);
    for (const name of ["cp-1", "cp-2"]) loseFile(world.host(name), path);
    expect(await apply(world)).toEqual({ outcome: "converged", done: ["restore-files cp-1", "restore-files cp-2"] });
  });

  test.each(paths.filter((path) => !isOnlyCopy(path)))("so is %s on the only one", async (path) => {
    const world = await runningCluster(1, 0, file);
    loseFile(world.host("cp-1"), path);
    expect(await apply(world)).toEqual({ outcome: "converged", done: ["restore-files cp-1"] });
  });

  test.each(paths.filter(isOnlyCopy))("the last copy of %s is asked for, or is an external CA's", async (path) => {
    const world = await runningCluster(1, 0, file);
    loseFile(world.host("cp-1"), path);
    expect(plan(world)).toMatchObject({ stages: [], refusals: path.endsWith("ca.key") ? [] : refusal(path) });
  });

  test("a worker's login is no reason to join again", async () => {
    const world = await runningCluster(1, 1);
    loseFile(world.host("worker-1"), "/etc/kubernetes/kubelet.conf");
    expect((await apply(world)).done).toEqual(["restore-files worker-1"]);
  });

  test("nor is a worker's record", async () => {
    const world = await runningCluster(1, 1);
    world.host("worker-1").record = undefined;
    expect((await apply(world)).done).toEqual(["restore-files worker-1"]);
  });

  test("a record comes back with the generation that the cluster has announced", async () => {
    const world = await runningCluster(1, 1);
    world.host("cp-1").record.etcdGeneration = 7;
    await apply(world);
    world.host("cp-1").record = undefined;
    expect((await apply(world)).done).toEqual(["restore-files cp-1"]);
    expect(world.host("cp-1").record.etcdGeneration).toBe(7);
  });

  test("one that a flag names comes back, unless the flag is leaving the file", async () => {
    const path = "/etc/kubernetes/tokens.csv";
    const world = await runningCluster(2, 0, {
      kubernetes: { version: "1.33.4", apiServer: { extraArgs: { "token-auth-file": path } } },
    });
    world.host("cp-2").kubernetesFiles.push(path);
    expect(plan(world).outline).toEqual(["restore-files cp-1"]);
    world.file.kubernetes.apiServer = {};
    expect(plan(world).outline).not.toContain("restore-files cp-1");
  });

  test.each([[1], [3]])("nor is keeladm's own record, with %i control planes", async (count) => {
    const world = await runningCluster(count, 0);
    const { record } = world.host("cp-1");
    world.host("cp-1").record = undefined;
    expect(await apply(world)).toEqual({ outcome: "converged", done: ["restore-files cp-1"] });
    expect(world.host("cp-1").record).toEqual(record);
  });
});

describe("the virtual IP", () => {
  const keepalived = (settings) => ({ loadBalancer: { keepalived: { addresses: ["192.0.2.9"], ...settings } } });

  test("gets a new router id one control plane at a time, the holder second, and that is asked about", async () => {
    const world = await runningCluster(3, 0, { api: keepalived() });
    world.host("cp-1").networks.push({ address: "192.0.2.9", cidr: "192.0.2.9/32", interface: "eth0" });
    world.file.api = keepalived({ routerId: 77 });
    const order = ["cp-2", "cp-1", "cp-3"].map((name) => `update-virtual-ip ${name}`);
    expect(plan(world)).toMatchObject({ outline: order, actions: order.map(() => ({ impact: "restart" })) });
    expect((await apply(world)).done).toEqual(order);
  });

  test("is not given up unasked", async () => {
    const world = await runningCluster(2, 0, { api: keepalived() });
    world.file.api = { extraSANs: ["192.0.2.9"] };
    expect(plan(world).actions).toMatchObject([{ impact: "remove" }, { impact: "remove" }]);
  });
});

describe.each([
  ["an upgrade", (world) => (world.file.kubernetes.version = "1.34.3")],
  ["a prune", (world) => world.unlist("worker-2")],
  ["the prune of a dead host", (world) => (world.unlist("worker-2"), (world.host("worker-2").up = false))],
])("%s", (_, change) => {
  async function withPod(pod) {
    const world = await runningCluster(1, 2);
    world.pods = [{ name: "shop/web", node: "worker-2", ...pod }];
    change(world);
    return world;
  }

  test("is refused before any change if a pod has no controller", async () => {
    const world = await withPod({ unmanaged: true });
    expect(await apply(world, { prune: true })).toEqual({
      outcome: "refused",
      done: [],
      refusals: refusal("shop/web"),
    });
    const allowed = { prune: true, deleteUnmanagedPods: true };
    expect(reasons(world, allowed)).toContainEqual(expect.stringContaining("destroys the pod shop/web"));
    expect((await apply(world, allowed)).outcome).toBe("converged");
  });

  test("names the pods that lose emptyDir data", async () => {
    expect(reasons(await withPod({ hasEmptyDir: true }), { prune: true }).join()).toContain(
      "emptyDir data of shop/web",
    );
  });
});

test("a node that is alone is not drained, so its pods are not at risk", async () => {
  const world = await runningCluster(1, 0);
  world.pods = [{ name: "shop/web", node: "cp-1", unmanaged: true }];
  world.file.kubernetes.version = "1.34.3";
  expect((await apply(world)).outcome).toBe("converged");
  expect(world.pods).toHaveLength(1);
});

describe("recover", () => {
  const refused = (text) => ({ outcome: "refused", done: [], refusals: refusal(text) });

  test.each([undefined, "control-plane", "kubelet"])(
    "is refused with a quorum, and the interrupted change %s",
    async (subject) => {
      for (const count of [1, 3]) {
        const world = await runningCluster(count, 0);
        world.host("cp-1").interrupted = subject;
        expect(await recover(world, "cp-1")).toEqual(refused("has its quorum"));
      }
    },
  );

  test("one that was cut short after the rebuild only starts the rest, and not once the cluster has grown", async () => {
    const [alone, grown] = [await runningCluster(1, 0), await runningCluster(3, 0)];
    for (const world of [alone, grown]) world.host("cp-1").interrupted = "recovery";
    const { members } = alone;
    expect((await recover(alone, "cp-1")).done).toEqual(["recover-etcd cp-1"]);
    expect(alone.members).toEqual(members);
    expect(await recover(grown, "cp-1")).toEqual(refused("has its quorum"));
  });

  test("asks after the members that the file has left out", async () => {
    const world = await runningCluster(3, 0);
    world.unlist("cp-1", "cp-2");
    for (const name of ["cp-2", "cp-3"]) world.host(name).manifests = [];
    expect(await recover(world, "cp-3")).toEqual(refused("still answers at 192.0.2.11"));
  });

  async function recovered() {
    const world = await runningCluster(3, 1);
    for (const name of ["cp-1", "cp-2"]) world.host(name).up = false;
    expect((await recover(world, "cp-3")).outcome).toBe("converged");
    for (const name of ["cp-1", "cp-2"]) world.host(name).up = true;
    return world;
  }

  test("the old control planes stop serving before anything else is done", async () => {
    const { outcome, done } = await apply(await recovered());
    expect(outcome).toBe("converged");
    expect(done.slice(0, 2)).toEqual(["fence-node cp-1", "fence-node cp-2"]);
  });

  test("a fenced one can be recovered from only when the newer one is lost too", async () => {
    const world = await recovered();
    for (const name of ["cp-1", "cp-2"]) Object.assign(world.host(name), { fenced: true, manifests: [] });
    world.host("cp-3").manifests = [];
    expect(await recover(world, "cp-1")).toEqual(refused("still has its etcd data"));
    world.host("cp-3").up = false;
    expect((await recover(world, "cp-1", { killAfter: 3 })).done).toEqual(["recover-etcd cp-1"]);
  });
});

describe("an etcd member that answers and is not well", () => {
  async function withFault(fault, count = 3) {
    const world = await runningCluster(count, 0);
    for (const member of fault === "NOSPACE" ? world.members : world.members.slice(-1)) member.fault = fault;
    return world;
  }

  test.each([
    ["lagging", "lags far behind"],
    ["CORRUPT", "CORRUPT alarm"],
  ])("%s is named by status, and no other member is removed, added or restarted beside it", async (fault, words) => {
    const status = statusOf((await withFault(fault)).observe());
    expect(status).toMatchObject({ healthy: false, etcd: { failuresTolerated: 0 } });
    expect(status.problems.map(describeProblem)).toContainEqual(expect.stringMatching(`cp-3: .*${words}`));
    for (const edit of [
      (world) => world.unlist("cp-1"),
      (world) => world.file.controlPlanes.push("cp-4"),
      (world) => (world.file.kubernetes.etcd = { extraArgs: { "log-level": "warn" } }),
    ]) {
      const world = await withFault(fault);
      edit(world);
      const { outcome, done, refusals } = await apply(world, { prune: true });
      expect([outcome, done.filter((step) => !step.endsWith("cp-3"))]).toEqual(["refused", []]);
      expect(refusals.join()).toContain(words);
    }
  });

  test("can itself be pruned", async () => {
    const world = await withFault("lagging");
    world.unlist("cp-3");
    expect((await apply(world, { prune: true })).outcome).toBe("converged");
  });

  test("is no reason to recover", async () => {
    expect((await recover(await withFault("NOSPACE"), "cp-1")).refusals).toEqual(refusal("has its quorum"));
  });
});

test.each([
  ["beside the node", ["worker-1", "worker-2"]],
  ["in its place", ["worker-2"]],
])("a clone that is listed %s is refused by name", async (_, workers) => {
  const world = await runningCluster(1, 1);
  const { networks, defaultAddresses, machineId } = world.host("worker-2");
  Object.assign(world.host("worker-2"), world.host("worker-1"), { networks, defaultAddresses, machineId });
  world.file.workers = workers;
  const { stages, problems } = plan(world, { prune: true });
  expect(stages).toEqual([]);
  expect(problems).toContainEqual(
    expect.objectContaining({
      address: "192.0.2.102",
      unsafe: true,
      message: expect.stringMatching(/worker-1.*clone/),
    }),
  );
});
