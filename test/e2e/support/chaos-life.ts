// What one cluster goes through in chaos.test.ts.
import { expect } from "vitest";
import { compactEtcd, fillEtcd, writeBulk } from "./fill-etcd.ts";
import { previousVersion, version } from "./machine.ts";
import { installPublished, kernel, publishPackages } from "./packages.ts";

const three = ["cp1", "cp2", "cp3"];
export const hosts = [...three, "w1"];
export const apply = ["apply", "--prune", "--yes", "--confirm", "lab"];

const pruneSteps = { "drain-node": 0.2, "reset-host": 1, "delete-node": 0.1, "remove-etcd-member": 6 };
const onEach = (lab, line, names = hosts) => Promise.all(names.map((name) => lab.sh(name, line)));
const bootIds = (lab) => onEach(lab, "cat /proc/sys/kernel/random/boot_id");

/** Every control plane must end up with one and the same file, which is not the one that they had. */
const rotation = (key, file, steps) => ({
  name: `rotate ${key}`,
  command: ["rotate", key, "--yes"],
  steps: { "make-keys": 0.5, "trust-new-key": 25, "use-new-key": 25, "drop-old-key": 20, ...steps },
  async prepare({ lab }) {
    const digests = () =>
      onEach(lab, `sha256sum /etc/kubernetes/pki/${file}; ls -A /etc/kubernetes/pki/rotation || true`, three);
    const [before] = await digests();
    return async () => {
      const after = new Set(await digests());
      expect([after.size, after.has(before), [...after][0].includes("\n")]).toEqual([1, false, false]);
    };
  },
});

/**
 * `to` changes the file. `steps` are actions of the run, each with how many seconds into it the blow may fall. `prepare`
 * returns the check that the operation has had its effect.
 */
export const life = [
  {
    name: "create",
    to: { controlPlanes: three, workers: ["w1"], version: previousVersion, runtime: false },
    steps: {
      "stamp-host": 0.1,
      "create-keys": 0.3,
      "prepare-node": 1,
      "start-control-plane": 12,
      "configure-cluster": 1,
      "join-node": 3,
    },
  },
  { name: "prune", to: { controlPlanes: ["cp1"], workers: [] }, steps: pruneSteps },
  {
    name: "grow",
    to: { controlPlanes: three, workers: ["w1"] },
    steps: { "prepare-node": 1, "w1: join-node": 2, "cp2: join-node": 6, "cp3: join-node": 6 },
  },
  {
    name: "upgrade",
    to: { version },
    steps: {
      "stage-artifacts": 6,
      "take-snapshot": 0.5,
      "update-control-plane": 15,
      "configure-cluster": 1,
      "drain-node": 0.2,
      "update-kubelet": 4,
      "uncordon-node": 0.05,
    },
  },
  {
    name: "containerd 2",
    to: { runtime: true },
    steps: { "stage-runtime": 2, "upgrade-runtime": 8, "w1: upgrade-runtime": 4 },
    prepare:
      ({ lab }) =>
      async () =>
        expect(await onEach(lab, "ctr version | grep -cP 'Version: +v?2\\.'")).toEqual(hosts.map(() => "2")),
  },
  {
    name: "reboot",
    command: ["reboot", "--yes"],
    steps: { "request-reboots": 0.1, "drain-node": 1, "reboot-host": 20, "w1: reboot-host": 5, "uncordon-node": 0.05 },
    reboots: hosts,
    async prepare({ lab }) {
      const before = await bootIds(lab);
      return async () => expect((await bootIds(lab)).filter((id) => before.includes(id))).toEqual([]);
    },
  },
  {
    name: "patch",
    command: ["patch", "--yes"],
    steps: { "patch-host": 3, "w1: patch-host": 1.5, "drain-node": 0.5, "reboot-host": 5 },
    reboots: ["w1"],
    async prepare({ lab }) {
      for (const name of hosts) {
        const [old, next] = [1, 2].map((number) => (name === "w1" ? kernel(number) : `tool ${number} /opt/tool`));
        await installPublished(lab, name, old);
        await publishPackages(lab, name, next);
      }
      return async () =>
        expect(await onEach(lab, "cat /opt/tool || cat /boot/vmlinuz-test")).toEqual(hosts.map(() => "2"));
    },
  },
  rotation("ca", "ca.crt", { "publish-ca": 0.2, "change-ca": 8, "finish-rotation": 0.05 }),
  rotation("service-account-key", "sa.pub", { "renew-tokens": 8, "end-old-tokens": 3 }),
  rotation("secrets-key", "keeladm-encryption.yaml", { "rewrite-secrets": 0.2 }),
  {
    name: "a full etcd",
    steps: { "reclaim-etcd-space": 0.6 },
    async prepare({ kubectl }) {
      await fillEtcd(kubectl);
      return () => kubectl.ok("delete", "configmap", "bulk");
    },
  },
  {
    name: "etcd defrag",
    command: ["etcd", "defrag"],
    steps: { "defragment-etcd": 1.5 },
    async prepare({ lab, kubectl }) {
      await writeBulk(kubectl, Array(40).fill("bulk"));
      await compactEtcd(lab, "cp1");
      return async () => {
        for (const { bytes } of (await lab.keeladm.json("etcd", "status")).members)
          expect(bytes).toBeLessThan(20 * 1024 ** 2);
      };
    },
  },
  {
    name: "restore in place",
    command: ({ backup }) => ["restore", backup, "--in-place", "--yes"],
    steps: {
      "save-present-state": 1,
      "stop-control-plane": 5,
      "restore-etcd": 2,
      "appoint-founder": 0.2,
      "start-control-plane": 12,
    },
    async prepare({ lab, kubectl, backup }) {
      await lab.keeladm.ok("backup", "--out", backup);
      await kubectl.ok("create", "configmap", "mistake");
      return async () => expect((await kubectl.attempt("get", "configmap", "mistake")).stderr).toContain("NotFound");
    },
  },
  { name: "prune", to: { controlPlanes: ["cp1"], workers: ["w1"] }, steps: pruneSteps },
];
