import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { accepted, keepCredentials, keyOfSecret, refused, statusForToken } from "./support/credentials.ts";
import { Lab } from "./support/lab.ts";
import { refusalsSince, startPodLoad } from "./support/pod-load.ts";
import { pod, readyNodes, startPods } from "./support/workloads.ts";

// With one control plane, which is the quick way to each step. lifecycle.test.ts rotates the keys of three.
const lab = new Lab("rotation");
const { keeladm } = lab;
const earlier = join(lab.folder, "earlier.tar");
let kubectl, load;

const refusals = (time) => refusalsSince(time, { lab, load, controlPlanes: ["cp1"], nodes: ["cp1", "w1"] });
const loadPod = async () => (await kubectl.json("get", "pods", "--namespace=load")).items[0];

beforeAll(async () => {
  await lab.boot("cp1", "w1", "w2");
  lab.write({ controlPlanes: ["cp1"], workers: ["w1", "w2"] });
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  load = await startPodLoad(lab, kubectl, "w1");
});
afterAll(() => lab.close());

test("a rotation of the CAs is not begun while a node is away", async () => {
  await lab.atConsole("w2", "systemctl stop ssh.service ssh.socket");
  const { status, stderr } = await keeladm.attempt("rotate", "ca", "--yes");
  expect([status, stderr]).toEqual([4, expect.stringContaining("w2: ")]);
  await lab.sh("cp1", "test ! -e /etc/kubernetes/pki/rotation");
  await lab.atConsole("w2", "systemctl start ssh.service");
});

test("apply finishes one that was killed. The pod runs on, and the old CAs are refused everywhere", async () => {
  const [{ id }] = (await keeladm.json("kubeconfig", "list")).kubeconfigs;
  expect((await keeladm.ok("rotate", "ca", "--dry-run")).stdout).toContain(`the kubeconfig ${id} of `);
  const answers = await keepCredentials(lab, "cp1", "w1");
  expect(await answers()).toEqual(accepted);
  await lab.sh("cp1", "kubeadm token create");
  const [before, began] = [await loadPod(), Date.now()];

  const killed = keeladm.launch(["rotate", "ca", "--yes"]);
  await killed.printed(/use-new-key \(/);
  await expect.poll(() => lab.sh("cp1", "ls /etc/kubernetes/manifests"), { interval: 100 }).toBe("etcd.yaml");
  killed.child.kill("SIGKILL");
  await lab.powerOff("w2");
  // It is not passed over until Kubernetes, too, has found that it is down.
  const finish = async () => (await keeladm.attempt("apply", "--yes")).stderr;
  expect(await finish()).toContain("Its Node is Ready");
  await expect.poll(() => readyNodes(kubectl), { interval: 2000 }).not.toContain("w2");
  expect(await finish()).toContain("the rest is done, but these hosts could not be reached:\n  w2:");
  await load.awaitWrite();
  expect(await refusals(began)).toEqual([]);

  expect(await answers()).toEqual(refused);
  expect((await kubectl.attempt("get", "nodes")).stderr).toContain("You must be logged in");
  kubectl = await kubectlFor(keeladm);
  expect((await keeladm.json("kubeconfig", "list")).kubeconfigs).toHaveLength(1);
  expect(await kubectl.ok("get", "secrets", "--namespace=kube-system")).not.toContain("bootstrap-token-");
  const after = await loadPod();
  expect(after.status.containerStatuses).toMatchObject([
    { containerID: before.status.containerStatuses[0].containerID },
  ]);
  expect(await kubectl.ok("logs", "--namespace=load", after.metadata.name)).toContain("Starting to serve");

  const ca = await lab.sh("cp1", "cat /etc/kubernetes/pki/ca.crt");
  const published = (namespace, name) => kubectl.json("get", "configmap", name, "--namespace", namespace);
  expect((await published("kube-system", "extension-apiserver-authentication")).data["client-ca-file"].trim()).toBe(ca);
  expect((await published("kube-public", "cluster-info")).data.kubeconfig).toContain(btoa(`${ca}\n`));
  await expect.poll(async () => (await published("load", "kube-root-ca.crt")).data["ca.crt"].trim()).toBe(ca);
});

test("a worker that was away meanwhile is moved when it is back, and a new control plane serves the old pod too", async () => {
  await lab.boot("w2", "cp2");
  lab.write({ controlPlanes: ["cp1", "cp2"], workers: ["w1", "w2"] });
  const began = Date.now();
  expect((await keeladm.json("apply", "--yes")).actions).toContainEqual(
    expect.objectContaining({ kind: "change-ca", node: "w2" }),
  );
  expect(await readyNodes(kubectl)).toEqual(["cp1", "cp2", "w1", "w2"]);
  await keeladm.ok("certs", "renew", "--yes");
  for (const name of ["cp1", "cp2"])
    expect(await lab.sh("cp1", `curl -s --cacert /root/pki/ca.crt https://${lab.address(name)}:6443/livez`)).toBe("ok");
  await load.awaitWrite();
  expect((await refusals(began)).filter(({ sourceIPs }) => !sourceIPs?.includes(lab.address("w2")))).toEqual([]);
  lab.write({ controlPlanes: ["cp1"], workers: ["w1"] });
  await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
  await lab.powerOff("w2", "cp2");
  expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
});

test("after the service accounts' key, the pod has a new token, a Secret has a new one, and the old ones are refused", async () => {
  const metadata = { name: "ci", annotations: { "kubernetes.io/service-account.name": "default" } };
  await kubectl.apply({ apiVersion: "v1", kind: "Secret", type: "kubernetes.io/service-account-token", metadata });
  const stored = async () => atob((await kubectl.json("get", "secret", "ci")).data.token);
  await expect.poll(stored).toMatch(/^eyJ/);
  const tokens = [await stored(), await kubectl.ok("create", "token", "default")];
  const statuses = () => Promise.all(tokens.map((token) => statusForToken(lab, "cp1", token)));
  expect(await statuses()).toEqual(["403", "403"]);

  await keeladm.ok("backup", "--out", earlier);
  // A pod that can get no new token must not hold the rotation up.
  await kubectl.ok("create", "serviceaccount", "gone");
  await startPods(kubectl, pod("orphan", { nodeName: "w1", serviceAccountName: "gone" }));
  await kubectl.ok("delete", "serviceaccount", "gone");
  const began = Date.now();
  const { stderr } = await keeladm.ok("rotate", "service-account-key", "--yes");
  expect(stderr).toContain("the Secret default/ci");
  expect(stderr).toContain(`lack their ServiceAccount: ${(await kubectl.json("get", "pod", "orphan")).metadata.uid}\n`);
  await kubectl.ok("delete", "pod", "orphan");
  await load.awaitWrite();
  expect(await refusals(began)).toEqual([]);
  expect(await statuses()).toEqual(["401", "401"]);
  expect(await statusForToken(lab, "cp1", await stored())).toBe("403");
});

test("after the Secrets' key, each is stored under the new one, and the old is only set aside", async () => {
  await kubectl.ok("create", "secret", "generic", "vault", "--from-literal=word=open-sesame");
  const old = await keyOfSecret(lab, "cp1", "vault");
  await keeladm.ok("rotate", "secrets-key", "--yes");
  const [name, ...others] = (
    await lab.sh("cp1", "grep -oP 'name: \\K.*' /etc/kubernetes/pki/keeladm-encryption.yaml")
  ).split("\n");
  expect([await keyOfSecret(lab, "cp1", "vault"), others, name === old]).toEqual([name, [], false]);
  expect(atob((await kubectl.json("get", "secret", "vault")).data.word)).toBe("open-sesame");
  await lab.sh("cp1", `grep -rq 'name: ${old}$' /var/lib/keeladm/keys-before-rotation-*`);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });
});

test("a restore takes all three rotations back, and the pod that ran through them is served", async () => {
  await keeladm.ok("rotate", "ca", "--yes");
  const { actions } = await keeladm.json("restore", earlier, "--in-place", "--yes");
  expect(actions.filter(({ node }) => node === "w1").map(({ kind }) => kind)).toEqual(
    expect.arrayContaining(["change-ca", "renew-tokens"]),
  );
  await load.awaitWrite();
  expect(atob((await kubectl.json("get", "secret", "ci")).data.token)).toMatch(/^eyJ/);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});
