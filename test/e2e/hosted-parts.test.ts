import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { LeaseLock } from "../../src/engine/pods/lease-lock.ts";
import { corednsImage } from "../../src/kubeadm/hosted/images.ts";
import { toYaml } from "../../src/kubeadm/node-configuration.ts";
import { wantedPods } from "../../src/resources/hosted/objects/wanted.ts";
import { desired, hostedState } from "../hosted/states.ts";
import { startBareApi } from "./support/bare-api.ts";
import { start, succeeding } from "./support/cli.ts";
import { never, packages, previousVersion, scratchFolder, version } from "./support/machine.ts";

// What can be tried of a hosted control plane with no host.

/** The flags that a pod has otherwise than kubeadm gives them, or that only one of the two has. */
const ownFlags = {
  etcd: "advertise-client-urls data-dir initial-advertise-peer-urls initial-cluster listen-client-urls listen-metrics-urls listen-peer-urls name peer-cert-file peer-client-cert-file peer-client-key-file peer-key-file",
  "kube-apiserver":
    "advertise-address audit-log-path egress-selector-config-file endpoint-reconciler-type etcd-servers",
  "kube-controller-manager": "bind-address cluster-signing-cert-file",
  "kube-scheduler": "bind-address",
};

test.each([previousVersion, version])(
  "the pods have the images and the flags that kubeadm %s gives a host",
  async (at) => {
    const extraArgs = { "enable-admission-plugins": "NodeRestriction,AlwaysPullImages", "event-ttl": "2h" };
    const state = hostedState({ spec: { kubernetes: { version: at, apiServer: { extraArgs } } } });
    const [folder, { configuration }] = [scratchFolder(), state];
    const own = {
      apiVersion: configuration.apiVersion,
      kind: "InitConfiguration",
      localAPIEndpoint: { advertiseAddress: "192.0.2.1" },
    };
    writeFileSync(join(folder, "kubeadm.yaml"), toYaml(own, configuration));
    const program = join((await packages(at)).programs, "kubeadm");
    const kubeadm = (...args) =>
      succeeding(
        start(program, [...args, "--config=kubeadm.yaml"], { cwd: folder, env: { KUBEADM_INIT_DRYRUN_DIR: folder } })
          .done,
      );
    for (const phase of [
      ["control-plane", "all"],
      ["etcd", "local"],
    ])
      await kubeadm("init", "phase", ...phase, "--dry-run");

    const containers = Object.values(wantedPods(state, desired)).flatMap(({ template }) => template.spec.containers);
    for (const [name, expected] of Object.entries(ownFlags)) {
      const [onHost] = parse(
        readFileSync(join(folder, `${name}.yaml`), "utf8").replaceAll(folder, "/etc/kubernetes/pki"),
      ).spec.containers;
      const inPod = containers.find((container) => container.name === name);
      const differing = [...onHost.command, ...inPod.command].filter(
        (flag) => onHost.command.includes(flag) !== inPod.command.includes(flag),
      );
      expect(
        [...new Set(differing.map((flag) => flag.replace(/^--|=.*/g, "")))]
          .sort((a, b) => a.localeCompare(b))
          .join(" "),
      ).toBe(expected);
      expect(inPod.image).toBe(onHost.image);
    }
    expect((await kubeadm("config", "images", "list")).stdout.split("\n")).toContain(corednsImage(configuration));
  },
);

describe("the lock", () => {
  let api;
  beforeAll(async () => void (api = await startBareApi()));
  afterAll(() => api.stop());

  function lockOn(cluster, { namespace = "default", takeOverMs = 60_000 } = {}) {
    const stops = [];
    const session = { signal: never, emit() {}, stop: (error) => stops.push(error.message) };
    const lock = new LeaseLock(
      session,
      async () => api.client,
      { cluster, namespace },
      { renewMs: 100, giveUpMs: 60_000, takeOverMs },
    );
    onTestFinished(() => lock.release());
    return { lock, stops };
  }

  test("has one holder at a time, and each cluster has its own", async () => {
    const locks = [0, 1, 2, 3].map(() => lockOn("one").lock);
    const outcomes = await Promise.all(locks.map((lock) => lock.acquire().catch((error) => error.message)));
    expect(outcomes.filter((outcome) => outcome !== true)).toEqual(
      Array(3).fill(expect.stringContaining("is locked by")),
    );
    expect(await lockOn("other").lock.acquire()).toBe(true);
    await locks[outcomes.indexOf(true)].release();
    expect(await api.kubectl("get", "leases", "-o", "name")).not.toContain("one-lock");
    expect(await lockOn("one").lock.acquire()).toBe(true);
  });

  test("of a killed run is taken over, whatever its clock said", async () => {
    const spec = { holderIdentity: "a killed run", renewTime: "2100-01-01T00:00:00.000000Z", leaseDurationSeconds: 30 };
    await api.client.apply({
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata: { name: "left-lock", namespace: "default" },
      spec,
    });
    expect(await lockOn("left", { takeOverMs: 300 }).lock.acquire()).toBe(true);
  });

  test("stops a run that has lost it, which leaves the new holder's alone", async () => {
    const { lock, stops } = lockOn("lost");
    await lock.acquire();
    await api.kubectl("patch", "lease", "lost-lock", "--patch", '{"spec": {"holderIdentity": "another"}}');
    await expect.poll(() => stops).toEqual([expect.stringContaining("lock was lost")]);
    await lock.release();
    expect(await api.kubectl("get", "lease", "lost-lock")).toContain("another");
  });

  test("cannot be had before its namespace exists", async () => {
    const { lock } = lockOn("early", { namespace: "missing" });
    expect(await lock.acquire()).toBe(false);
    expect(() => lock.require()).toThrow('"missing" not found');
  });
});
