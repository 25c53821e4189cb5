import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { encryptionConfiguration } from "../../src/kubeadm/encryption.ts";
import { stamp } from "../../src/resources/machine/stamp.ts";
import { installPackages } from "../faketime/support/debian.ts";
import { kubectlFor, start } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { listEtcdMembers, pod, processesOn, readyNodes, restartsDuring, startPods } from "./support/workloads.ts";

// One cluster, whose Secrets are encrypted with the user's own key. Each test starts from where the last one left it.
const lab = new Lab("data-loss");
const { keeladm } = lab;
const three = ["cp1", "cp2", "cp3"];
const keyPath = "/etc/own keys/encryption.yaml";

const wanted = { controlPlanes: ["cp1"], workers: ["w1"], flags: {}, routerId: undefined };
function write(changes = {}) {
  const { controlPlanes, workers, flags, routerId } = { ...wanted, ...changes };
  const apiServer = {
    extraArgs: { "encryption-provider-config": "/keys/encryption.yaml", ...flags },
    extraVolumes: [{ name: "keys", hostPath: "/etc/own keys", mountPath: "/keys", readOnly: true }],
  };
  const api = { loadBalancer: { keepalived: { addresses: [lab.onSegment(200)], routerId } } };
  lab.write({ controlPlanes, workers, spec: { kubernetes: { apiServer }, api } });
}
const keep = (changes) => write(Object.assign(wanted, changes));

const kubectlAt = (name) => kubectlFor(keeladm, "--server", lab.address(name));
const secretAt = async (name) => atob((await (await kubectlAt(name)).json("get", "secret", "kept")).data.value);
const refused = (text) => ({ status: 4, stderr: expect.stringContaining(text) });
const kinds = ({ actions }) => actions.map(({ kind, node }) => `${kind} ${node}`);
const isFenced = async (name) =>
  (await lab.sh(
    name,
    "systemctl is-enabled kubelet keeladm-agent || true; ps -o comm= -C etcd,kube-apiserver || true",
  )) === "disabled\ndisabled";

beforeAll(async () => {
  installPackages("strace");
  await lab.boot("cp1", "w1");
  await lab.sh("cp1", `install -D -m 600 /dev/stdin '${keyPath}'`, encryptionConfiguration(Buffer.alloc(32, 7)));
  write();
  await keeladm.ok("apply");
  await (await kubectlAt("cp1")).ok("create", "secret", "generic", "kept", "--from-literal=value=plain");
});
afterAll(() => lab.close());

describe("with one control plane", () => {
  test("each file in /etc/kubernetes is written again or asked for, and etcd runs on", async () => {
    const files = (await lab.sh("cp1", "find /etc/kubernetes -type f ! -path '*/manifests/*' | sort")).split("\n");
    const fates = { remade: [], askedFor: [], notNeeded: [] };
    const restarts = await restartsDuring(lab, ["cp1"], async () => {
      for (const path of files) {
        await lab.sh("cp1", `mv ${path} /root/lost`);
        const { status, stderr } = await keeladm.attempt("apply");
        const isBack = (await lab.sh("cp1", `[[ -s ${path} ]] && echo yes || mv /root/lost ${path}`)) === "yes";
        expect([path, status, stderr]).toEqual([path, stderr.includes("cannot be made again") ? 4 : 0, stderr]);
        fates[isBack ? "remade" : status === 4 ? "askedFor" : "notNeeded"].push(path.replace("/etc/kubernetes/", ""));
      }
    });
    expect(restarts).toEqual({ cp1: [] });
    expect(fates.askedFor).toEqual(["pki/etcd/ca.crt", "pki/front-proxy-ca.crt", "pki/sa.key"]);
    expect(fates.notNeeded).toEqual([
      "pki/ca.key",
      "pki/etcd/ca.key",
      "pki/front-proxy-ca.key",
      "pki/keeladm-encryption.yaml",
      "super-admin.conf",
    ]);
    expect(fates.remade).toHaveLength(21);
    await lab.sh("cp1", "systemctl restart kubelet; kubectl --kubeconfig /etc/kubernetes/kubelet.conf get node cp1");
  });

  test("a flag that was added by hand shows in the plan that drops it, and the old manifest is kept", async () => {
    keep({ flags: { "event-ttl": "2h" } });
    expect((await keeladm.ok("plan")).stdout).not.toContain("by hand");
    const before = await processesOn(lab, "cp1");
    await lab.sh(
      "cp1",
      "sed -i 's/^    - kube-apiserver$/&\\n    - --contention-profiling=false/' /etc/kubernetes/manifests/kube-apiserver.yaml",
    );
    await expect
      .poll(() => lab.sh("cp1", "ps -o args= -C kube-apiserver || true"))
      .toContain("--contention-profiling=false");
    await expect.poll(async () => (await keeladm.json("status")).apiAnswers).toBe(true);

    expect((await keeladm.ok("plan")).stdout).toContain("kube-apiserver.yaml --contention-profiling: false → (unset)");
    await keeladm.ok("apply", "--yes");
    expect(await lab.sh("cp1", "cat /var/lib/keeladm/replaced/*/kube-apiserver.yaml")).toContain(
      "--contention-profiling=false",
    );
    // Every file that the last test wrote has now been read by a new API server.
    expect(await secretAt("cp1")).toBe("plain");
    expect((await processesOn(lab, "cp1")).etcd).toBe(before.etcd);
  });

  test("a prune is refused for a pod that no controller would bring back, and names what else is lost", async () => {
    const kubectl = await kubectlAt("cp1");
    await startPods(kubectl, pod("lone", { nodeName: "w1", volumes: [{ name: "scratch", emptyDir: {} }] }));
    write({ workers: [] });
    expect(await keeladm.attempt("apply", "--prune", "--yes", "--confirm", "lab")).toMatchObject(
      refused("default/lone"),
    );
    expect((await kubectl.json("get", "node", "w1")).spec.unschedulable).toBeUndefined();
    expect((await keeladm.ok("plan", "--prune", "--delete-unmanaged-pods")).stdout).toContain(
      "destroys the pod default/lone, the emptyDir data of default/lone",
    );
    write();
  });

  test("of two clusters that stamp one host at once, one gets it", async () => {
    await lab.boot("clone");
    const host = await lab.host("clone");
    const claim = (clusterUid) => stamp(host, { clusterUid, clusterName: "lab", nodeName: "clone", role: "worker" });
    const outcomes = await Promise.allSettled(["a", "b"].map(claim));
    const winners = ["a", "b"].filter((_, index) => outcomes[index].status === "fulfilled");
    expect(winners).toEqual([JSON.parse(await lab.sh("clone", "cat /var/lib/keeladm/identity.json")).clusterUid]);
  });

  test("a clone of a node does not sign in as it, and is refused by name", async () => {
    const disk = "etc/{kubernetes,keeladm,systemd/system} var/lib/{keeladm,kubelet/{pki,*.yaml,*.env}} opt/keeladm";
    await lab.sh("clone", "base64 -d | tar -xzC /", await lab.sh("w1", `cd / && tar -cz ${disk} | base64`));
    await lab.boot("clone");
    for (const unit of ["kubelet", "keeladm-agent"])
      await expect.poll(() => lab.sh("clone", `journalctl --unit ${unit}`)).toContain("has the disk of the node w1");
    expect(await lab.sh("clone", "ps -o comm= -C kubelet,node || true")).toBe("");
    write({ workers: ["clone"] });
    expect(await keeladm.attempt("apply", "--yes")).toMatchObject(refused("it has the disk of the node w1"));
    await lab.powerOff("clone");
    write();
    expect(await readyNodes(await kubectlAt("cp1"))).toEqual(["cp1", "w1"]);
  });
});

describe("with three", () => {
  test("new control planes get the user's key", async () => {
    await lab.boot("cp2", "cp3");
    keep({ controlPlanes: three });
    await keeladm.ok("apply");
    expect(await secretAt("cp3")).toBe("plain");
  });

  test("files that two of them have lost come back, and nothing restarts", async () => {
    const lost = "/etc/kubernetes/{kubelet.conf,admin.conf,pki/{sa,ca,etcd/peer}.key} /var/lib/keeladm/node.json";
    for (const name of ["cp1", "cp2"]) await lab.sh(name, `rm ${lost}`);
    const restarts = await restartsDuring(lab, three, async () => {
      expect(kinds(await keeladm.json("apply"))).toEqual(["restore-files cp1", "restore-files cp2"]);
    });
    expect(restarts).toEqual({ cp1: [], cp2: [], cp3: [] });
    await lab.sh("cp2", `ls ${lost}`);
  });

  test("a new router id is asked about, and the virtual IP answers throughout", async () => {
    keep({ routerId: 77 });
    expect(await keeladm.attempt("apply")).toMatchObject(refused("restarts keepalived"));
    const ask = `curl -ksf -m 1 -o /dev/null https://${lab.onSegment(200)}:6443/livez && echo -n . || echo -n x`;
    await lab.sh(
      "w1",
      `systemd-run -q --unit asking -p StandardOutput=truncate:/root/asked bash -c 'for _ in {1..1500}; do ${ask}; sleep 0.2; done'`,
    );
    expect(kinds(await keeladm.json("apply", "--yes"))).toHaveLength(3);
    // One connection can be under way to the holder as it lets go.
    expect(await lab.sh("w1", "systemctl stop asking; cat /root/asked")).toMatch(/^\.+x?\.+$/);
    const holding = await Promise.all(three.map((name) => lab.sh(name, `ip -o address show to ${lab.onSegment(200)}`)));
    expect(holding.filter(Boolean)).toHaveLength(1);
  });

  async function expectNoRemovalOf(spare, words) {
    await expect.poll(async () => JSON.stringify((await keeladm.json("status")).problems)).toMatch(words);
    write({ controlPlanes: three.filter((name) => name !== spare) });
    const { status, stderr } = await keeladm.attempt("apply", "--prune", "--yes", "--confirm", "lab");
    expect([status, stderr]).toEqual([4, expect.stringContaining("would lose the quorum")]);
    write();
  }

  test("a member with a slow disk is named, and no other is removed beside it", async () => {
    const [slow, spare] = (await keeladm.json("status")).etcd.members.filter(({ leader }) => !leader);
    const pid = execFileSync("pgrep", ["-f", `^etcd .*--advertise-client-urls=https://${slow.address}:`])
      .toString()
      .trim();
    const delay = ["-f", "-qq", "-o", "/dev/null", "-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_exit=6s"];
    const { child, done } = start("strace", [...delay, "-p", pid]);
    try {
      await expectNoRemovalOf(spare.name, new RegExp(`"${slow.name}","message":"its etcd member lags`));
    } finally {
      child.kill();
      await done;
    }
    await expect.poll(async () => (await keeladm.json("status")).healthy).toBe(true);
  });

  test("so is the NOSPACE alarm, which apply ends", async () => {
    const [, id] = /"ID":(\d+)/.exec(await lab.sh("cp1", listEtcdMembers));
    const login = "--cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key";
    const alarm = (action) =>
      lab.sh(
        "cp1",
        `cd /etc/kubernetes/pki/etcd && curl -sf ${login} -d @- https://127.0.0.1:2379/v3/maintenance/alarm`,
        JSON.stringify({ action, memberID: id, alarm: "NOSPACE" }),
      );
    await alarm("ACTIVATE");
    await expect.poll(async () => JSON.stringify((await keeladm.json("status")).problems)).toMatch(/NOSPACE alarm/);
    await keeladm.ok("apply");
    await expect.poll(async () => (await keeladm.json("status")).healthy).toBe(true);
  });
});

describe("one history", () => {
  const backup = join(lab.folder, "backup");

  test("two control planes that boot after a recovery stop serving by themselves, and keep their data", async () => {
    await lab.powerOff("cp1", "cp2");
    await keeladm.ok("recover", "--from", "cp3", "--yes");
    await lab.boot("cp1", "cp2");
    for (const name of ["cp1", "cp2"]) {
      await expect.poll(() => isFenced(name)).toBe(true);
      await lab.sh(name, "test -s /var/lib/etcd/member/snap/db");
    }
    await lab.powerOff("cp1", "cp2");
    expect(await secretAt("cp3")).toBe("plain");
  });

  test("a restore brings the user's key, and leaves the data of an old control plane that answers", async () => {
    keep({ controlPlanes: ["cp3"] });
    expect(await keeladm.json("backup", "--out", backup)).toMatchObject({ files: [keyPath], dependsOn: [] });
    await lab.sh(
      "cp3",
      "/opt/keeladm/snapshot scheduled 8; systemctl stop kubelet; kill -KILL $(pidof etcd kube-apiserver)",
    );
    const data = () =>
      lab.sh("cp3", "find /var/lib/{etcd,keeladm/snapshots} /etc/kubernetes/pki -type f -exec sha256sum {} + | sort");
    const before = await data();

    await lab.boot("new");
    keep({ controlPlanes: ["new"] });
    const done = kinds(await keeladm.json("restore", backup, "--yes"));
    expect(done.filter((step) => step.endsWith(" cp3"))).toEqual(["fence-node cp3", "forget-node cp3"]);
    expect(await secretAt("new")).toBe("plain");
    await lab.boot("cp3");
    expect([await isFenced("cp3"), await data()]).toEqual([true, before]);
  });

  test("one that was off during the restore learns of it from a worker", async () => {
    await lab.sh("cp3", "mv /var/lib/keeladm/fenced/* /etc/kubernetes/manifests/ && rmdir /var/lib/keeladm/fenced");
    await lab.sh("cp3", "systemctl enable --now kubelet keeladm-agent");
    await expect.poll(() => isFenced("cp3")).toBe(true);
    expect(await lab.sh("cp3", "journalctl --unit keeladm-agent")).toContain(
      `${lab.address("w1")} shows that etcd was rebuilt`,
    );
  });

  test("destroy takes away the key that was copied", async () => {
    await keeladm.attempt("destroy", "--confirm", "lab");
    expect(await lab.sh("new", "find '/etc/own keys' /var/lib/etcd -type f")).toBe("");
  });
});
