// What must never be lost, against the model. test/e2e/data-loss*.test.ts tries the same on real hosts.

import { describe, expect, test } from "vitest";
import { generationAfter } from "../../src/cluster/safety/generations.ts";
import { hostsToReset } from "../../src/operations/destroy.ts";
import { planRecovery } from "../../src/operations/recover.ts";
import { restoreProblems } from "../../src/operations/restore.ts";
import { statusOf } from "../../src/operations/status.ts";
import { findNode } from "../../src/state/cluster-state.ts";
import { describeProblem } from "../../src/state/problem.ts";
import { apply, plan, runningCluster } from "./model-apply.ts";
import { addressOf, loseFile } from "./model.ts";

const refusal = (text) => [expect.stringContaining(text)];
const reasons = (world, wishes) => plan(world, wishes).actions.map(({ reason }) => reason);

describe("after a restore onto a new host", () => {
  /** The old control plane answers, with its etcd stopped. It had been recovered once since the backup. */
  function restored() {
    const world = runningCluster(1, 2);
    const old = world.host("cp-1");
    Object.assign(old, {
      activeUnits: [],
      record: { ...old.record, etcdGeneration: 1 },
      snapshots: [{ name: "new.db" }],
    });
    const member = { id: "restored", name: "", address: addressOf("cp-7"), learner: false };
    const founders = [{ name: "cp-7", address: member.address }];
    world.members = [member];
    world.file.controlPlanes = ["cp-7"];
    Object.assign(world.host("cp-7"), {
      identity: { ...old.identity, nodeName: "cp-7" },
      founding: { founders, etcdGeneration: generationAfter(world.look()) },
      keys: old.keys,
      kubernetesFiles: old.kubernetesFiles.filter((path) => path.includes("/pki/")),
      hasEtcdData: true,
      memberId: member.id,
    });
    return world;
  }
  const forget = { forget: ["cp-1"] };

  test("the old one loses its Node and its entry, keeps its disk, and cannot serve again", () => {
    const world = restored();
    // As when the new host has the address of another old control plane.
    world.host("cp-1").backends = [addressOf("cp-7")];
    const { outcome, done } = apply(world, forget);
    expect(outcome).toBe("converged");
    expect(done.filter((step) => step.endsWith("cp-1"))).toEqual(["fence-node cp-1", "forget-node cp-1"]);
    expect(world.host("cp-1")).toMatchObject({ hasEtcdData: true, snapshots: [{ name: "new.db" }], manifests: [] });
    expect([...world.entries.keys(), ...world.nodes.keys()]).not.toContain("cp-1");
    expect(world.host("worker-1").announcedGeneration).toBe(world.host("cp-7").record.etcdGeneration);
  });

  test("a rehearsal touches no host of the cluster that is in service, and nor do its prune and destroy", () => {
    const world = restored();
    world.host("cp-1").listeningPorts = [2380];
    world.file.workers = [];
    const onHosts = ({ done }) => done.filter((step) => /^(fence|reset|clear|redirect).* (cp-1|worker)/.test(step));
    expect(onHosts(apply(world, forget))).toEqual([]);
    expect(hostsToReset(world.look()).map(({ name }) => name)).toEqual(["cp-7"]);
    expect(onHosts(apply(world, { prune: true }))).toEqual([]);
    expect(world.host("worker-1").record).toBeDefined();
  });
});

test("a backup of encrypted Secrets is not restored under an API server that could not read them", () => {
  const world = runningCluster(1, 0);
  const { uid: clusterUid, configuration } = world.record;
  const backup = {
    clusterName: "prod",
    clusterUid,
    configuration,
    files: [{ path: "/etc/key", encryptsSecrets: true }],
  };
  world.wipe("cp-1");
  expect(restoreProblems(world.look(), backup).map(describeProblem)).toEqual(refusal("encryption-provider-config"));
  world.file.kubernetes.apiServer = { extraArgs: { "encryption-provider-config": "/etc/key" } };
  expect(restoreProblems(world.look(), backup)).toEqual([]);
});

describe("a lost file", () => {
  const file = { kubernetes: { version: "1.33.4", encryptSecrets: true } };
  const paths = runningCluster(1, 0, file).host("cp-1").kubernetesFiles;
  const isOnlyCopy = (path) => /(ca\.key|[-/](etcd\/|proxy-)ca\.crt|sa\.key|encryption\.yaml)$/.test(path);

  test.each(paths)("%s on two of three control planes is written again, and nothing else happens", (path) => {
    const world = runningCluster(3, 0, file);
    for (const name of ["cp-1", "cp-2"]) loseFile(world.host(name), path);
    expect(apply(world)).toEqual({ outcome: "converged", done: ["restore-files cp-1", "restore-files cp-2"] });
  });

  test.each(paths.filter((path) => !isOnlyCopy(path)))("so is %s on the only one", (path) => {
    const world = runningCluster(1, 0, file);
    loseFile(world.host("cp-1"), path);
    expect(apply(world)).toEqual({ outcome: "converged", done: ["restore-files cp-1"] });
  });

  test.each(paths.filter(isOnlyCopy))("the last copy of %s is asked for, or is an external CA's", (path) => {
    const world = runningCluster(1, 0, file);
    loseFile(world.host("cp-1"), path);
    expect(plan(world)).toMatchObject({ stages: [], refusals: path.endsWith("ca.key") ? [] : refusal(path) });
  });

  test("a worker's login is no reason to join again", () => {
    const world = runningCluster(1, 1);
    loseFile(world.host("worker-1"), "/etc/kubernetes/kubelet.conf");
    expect(apply(world).done).toEqual(["restore-files worker-1"]);
  });

  test("nor is a worker's record", () => {
    const world = runningCluster(1, 1);
    world.host("worker-1").record = undefined;
    expect(apply(world).done).toEqual(["restore-files worker-1"]);
  });

  test("a record comes back with the generation that the cluster has announced", () => {
    const world = runningCluster(1, 1);
    world.host("cp-1").record.etcdGeneration = 7;
    apply(world);
    world.host("cp-1").record = undefined;
    expect(apply(world).done).toEqual(["restore-files cp-1"]);
    expect(world.host("cp-1").record.etcdGeneration).toBe(7);
  });

  test("one that a flag names comes back, unless the flag is leaving the file", () => {
    const path = "/etc/kubernetes/tokens.csv";
    const world = runningCluster(2, 0, {
      kubernetes: { version: "1.33.4", apiServer: { extraArgs: { "token-auth-file": path } } },
    });
    world.host("cp-2").kubernetesFiles.push(path);
    expect(plan(world).outline).toEqual(["restore-files cp-1"]);
    world.file.kubernetes.apiServer = {};
    expect(plan(world).outline).not.toContain("restore-files cp-1");
  });

  test.each([[1], [3]])("nor is keeladm's own record, with %i control planes", (count) => {
    const world = runningCluster(count, 0);
    const { record } = world.host("cp-1");
    world.host("cp-1").record = undefined;
    expect(apply(world)).toEqual({ outcome: "converged", done: ["restore-files cp-1"] });
    expect(world.host("cp-1").record).toEqual(record);
  });
});

describe("the virtual IP", () => {
  const keepalived = (settings) => ({ loadBalancer: { keepalived: { addresses: ["192.0.2.9"], ...settings } } });

  test("gets a new router id one control plane at a time, the holder second, and that is asked about", () => {
    const world = runningCluster(3, 0, { api: keepalived() });
    world.host("cp-1").networks.push({ address: "192.0.2.9", cidr: "192.0.2.9/32", interface: "eth0" });
    world.file.api = keepalived({ routerId: 77 });
    const order = ["cp-2", "cp-1", "cp-3"].map((name) => `update-virtual-ip ${name}`);
    expect(plan(world)).toMatchObject({ outline: order, actions: order.map(() => ({ impact: "restart" })) });
    expect(apply(world).done).toEqual(order);
  });

  test("is not given up unasked", () => {
    const world = runningCluster(2, 0, { api: keepalived() });
    world.file.api = { extraSANs: ["192.0.2.9"] };
    expect(plan(world).actions).toMatchObject([{ impact: "remove" }, { impact: "remove" }]);
  });
});

describe.each([
  ["an upgrade", (world) => (world.file.kubernetes.version = "1.34.3")],
  ["a prune", (world) => world.unlist("worker-2")],
  ["the prune of a dead host", (world) => (world.unlist("worker-2"), (world.host("worker-2").up = false))],
])("%s", (_, change) => {
  function withPod(pod) {
    const world = runningCluster(1, 2);
    world.pods = [{ name: "shop/web", node: "worker-2", ...pod }];
    change(world);
    return world;
  }

  test("is refused before any change if a pod has no controller", () => {
    const world = withPod({ unmanaged: true });
    expect(apply(world, { prune: true })).toEqual({ outcome: "refused", done: [], refusals: refusal("shop/web") });
    const allowed = { prune: true, deleteUnmanagedPods: true };
    expect(reasons(world, allowed)).toContainEqual(expect.stringContaining("deletes shop/web for good"));
    expect(apply(world, allowed).outcome).toBe("converged");
  });

  test("names the pods that lose emptyDir data", () => {
    expect(reasons(withPod({ hasEmptyDir: true }), { prune: true }).join()).toContain("emptyDir data of shop/web");
  });
});

test("a node that is alone is not drained, so its pods are not at risk", () => {
  const world = runningCluster(1, 0);
  world.pods = [{ name: "shop/web", node: "cp-1", unmanaged: true }];
  world.file.kubernetes.version = "1.34.3";
  expect(apply(world).outcome).toBe("converged");
  expect(world.pods).toHaveLength(1);
});

describe("recover", () => {
  function recoveryFrom(world, name) {
    const situation = world.look();
    return planRecovery(situation, findNode(situation, name));
  }

  test.each([undefined, "control-plane", "kubelet"])(
    "is refused with a quorum, and the interrupted change %s",
    (subject) => {
      for (const count of [1, 3]) {
        const world = runningCluster(count, 0);
        world.host("cp-1").interrupted = subject;
        expect(() => recoveryFrom(world, "cp-1")).toThrow("has its quorum");
      }
    },
  );

  test("one that was cut short after the rebuild only starts the rest, and not once the cluster has grown", () => {
    const [alone, grown] = [runningCluster(1, 0), runningCluster(3, 0)];
    for (const world of [alone, grown]) world.host("cp-1").interrupted = "recovery";
    expect(recoveryFrom(alone, "cp-1").rebuilt).toBe(true);
    expect(() => recoveryFrom(grown, "cp-1")).toThrow("has its quorum");
  });

  test("asks after the members that the file has left out", () => {
    const world = runningCluster(3, 0);
    world.unlist("cp-1", "cp-2");
    world.host("cp-3").manifests = [];
    expect(recoveryFrom(world, "cp-3").others.map(({ address }) => address)).toEqual(["192.0.2.11", "192.0.2.12"]);
  });

  function recovered() {
    const world = runningCluster(3, 1);
    world.members = world.members.slice(2);
    world.host("cp-3").record.etcdGeneration = generationAfter(world.look());
    return world;
  }

  test("the old control planes stop serving before anything else is done", () => {
    const { outcome, done } = apply(recovered());
    expect(outcome).toBe("converged");
    expect(done.slice(0, 2)).toEqual(["fence-node cp-1", "fence-node cp-2"]);
  });

  test("a fenced one can be recovered from only when the newer one is lost too", () => {
    const world = recovered();
    for (const name of ["cp-1", "cp-2"]) Object.assign(world.host(name), { fenced: true, manifests: [] });
    world.host("cp-3").manifests = [];
    expect(() => recoveryFrom(world, "cp-1")).toThrow("still has its etcd data");
    world.host("cp-3").up = false;
    expect(recoveryFrom(world, "cp-1").rebuilt).toBe(false);
  });
});

describe("an etcd member that answers and is not well", () => {
  function withFault(fault, count = 3) {
    const world = runningCluster(count, 0);
    for (const member of fault === "NOSPACE" ? world.members : world.members.slice(-1)) member.fault = fault;
    return world;
  }

  test.each([
    ["lagging", "lags far behind"],
    ["NOSPACE", "NOSPACE alarm"],
    ["CORRUPT", "CORRUPT alarm"],
  ])("%s is named by status, and no other member is removed, added or restarted beside it", (fault, words) => {
    const status = statusOf(withFault(fault).look());
    expect(status).toMatchObject({ healthy: false, etcd: { failuresTolerated: 0 } });
    expect(status.problems.map(describeProblem)).toContainEqual(expect.stringMatching(`cp-3: .*${words}`));
    for (const edit of [
      (world) => world.unlist("cp-1"),
      (world) => world.file.controlPlanes.push("cp-4"),
      (world) => (world.file.kubernetes.etcd = { extraArgs: { "log-level": "warn" } }),
    ]) {
      const world = withFault(fault);
      edit(world);
      const { outcome, done, refusals } = apply(world, { prune: true });
      expect([outcome, done.filter((step) => !step.endsWith("cp-3"))]).toEqual(["refused", []]);
      expect(refusals.join()).toContain(words);
    }
  });

  test("can itself be pruned", () => {
    const world = withFault("lagging");
    world.unlist("cp-3");
    expect(apply(world, { prune: true }).outcome).toBe("converged");
  });

  test("is no reason to recover", () => {
    const situation = withFault("NOSPACE").look();
    expect(() => planRecovery(situation, situation.listed[0])).toThrow("has its quorum");
  });
});

describe("an edit made by hand", () => {
  function edited(path, component = "kube-apiserver") {
    const world = runningCluster(1, 0);
    world.host("cp-1").handEdits = { [component]: [{ path, from: "7", to: undefined }] };
    world.file.kubernetes.apiServer = { extraArgs: { "event-ttl": "2h" } };
    return world;
  }

  test("shows in the plan that drops it, and in no other", () => {
    expect(reasons(edited("--audit-log-maxage"))[0]).toContain("kube-apiserver.yaml (--audit-log-maxage: 7 → (unset))");
    expect(reasons(edited("--v", "kube-scheduler")).join()).not.toContain("by hand");
  });

  test("is not dropped if the Secrets depend on it", () => {
    expect(plan(edited("--encryption-provider-config")).refusals).toEqual(refusal("no Secret could be read"));
  });
});

test.each([
  ["beside the node", ["worker-1", "worker-2"]],
  ["in its place", ["worker-2"]],
])("a clone that is listed %s is refused by name", (_, workers) => {
  const world = runningCluster(1, 1);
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
