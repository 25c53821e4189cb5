import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { newAgeKey } from "./support/age.ts";
import { useHelm } from "./support/charts.ts";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { startHosting } from "./support/hosting.ts";
import { Lab } from "./support/lab.ts";
import { failuresSince, lostWrites, startPodLoad } from "./support/pod-load.ts";
import { startStore, storeKeys } from "./support/seaweedfs.ts";
import { pod, readyNodes, revisionOf, startPods } from "./support/workloads.ts";

// A hosted cluster from a file, made by one who may work only in its namespace.
const lab = new Lab("hosted-day-two");
const { keeladm } = lab;
const limited = join(lab.folder, "limited.kubeconfig");
let dev, kubectl, load, store;

function write({ hosted = {}, expose = {}, workers = ["w1"], files = [], spec = {} } = {}) {
  const control = { ...dev.hosted({ kubeconfig: limited, ...hosted }), files };
  lab.write({ control, workers, spec: { artifacts: { from: "packages" }, api: dev.api("lab", expose), ...spec } });
}

const inHosting = (...args) => dev.kubectl.ok("--namespace=lab", ...args);
const everything = () =>
  inHosting(
    "get",
    "all,secrets,configmaps,pvc,tlsroutes,leases,pdb,networkpolicies,roles,rolebindings,serviceaccounts",
    "-o",
    "name",
  );
const podUids = async () => (await dev.pods("lab")).map(({ metadata }) => metadata.uid);
const word = async () => atob((await kubectl.json("get", "secret", "vault")).data.word);
const setWord = (text) =>
  kubectl.apply({ apiVersion: "v1", kind: "Secret", metadata: { name: "vault" }, stringData: { word: text } });
const expectSettled = async () => expect(await keeladm.json("plan")).toMatchObject({ actions: [], warnings: [] });

async function servedCertificate() {
  const socket = connect({ ...dev.gateway, servername: "lab.example", rejectUnauthorized: false });
  await once(socket, "secureConnect");
  const certificate = new X509Certificate(socket.getPeerCertificate().raw);
  socket.destroy();
  return certificate;
}

/** The roles as docs/hosted.md gives them, so that the manual is what is tested. */
const documentedRoles = () =>
  /```yaml\n(apiVersion: rbac[^`]*)```/.exec(readFileSync("docs/hosted.md", "utf8"))[1].replaceAll("team-a", "lab");

let before;

beforeAll(async () => {
  await useHelm();
  dev = await startHosting();
  await lab.boot("w1");
  await lab.openWayTo(dev.gateway);
  write({ hosted: { kubeconfig: dev.kubeconfig } });
  await dev.prepare(lab.file);
  await dev.kubectl.ok("create", "namespace", "lab");
  await inHosting("create", "serviceaccount", "deployer");
  const config = parse(readFileSync(dev.kubeconfig, "utf8"));
  config.users[0].user = { token: await inHosting("create", "token", "deployer") };
  writeFileSync(limited, stringify(config));
});

afterAll(async () => {
  await store?.stop();
  await lab.close();
  await keeladmWith(["--name", "dev"]).ok("down");
});

describe("before anything is made", () => {
  /** Returns what `apply` says, once it is sure that it has failed and changed nothing. */
  async function refusalOf(file) {
    const objects = await everything();
    write(file);
    const { status, stderr } = await keeladm.attempt("apply", "--yes");
    expect([status === 0, await everything()]).toEqual([false, objects]);
    await lab.sh("w1", "test ! -e /etc/keeladm");
    return stderr;
  }

  test("missing permissions are named, all at once", async () => {
    expect(await refusalOf({})).toMatch(
      /gateways in the whole cluster[^]*statefulsets in lab[^]*pods\/portforward in lab[^]*tlsroutes in lab/,
    );
    expect(await dev.kubectl.pipe(documentedRoles(), "apply", "-f", "-")).toMatchObject({ status: 0, stderr: "" });
  });

  test("a missing StorageClass is named", async () => {
    const withClass = (storageClass) => refusalOf({ hosted: { kubeconfig: dev.kubeconfig, storageClass } });
    expect(await withClass("fast")).toMatch(/no StorageClass fast[^]*keeladm-local/);
    expect(await withClass(undefined)).toContain("no default StorageClass");
  });

  test("a missing gateway is named", async () => {
    expect(await refusalOf({ expose: { gateway: "keeladm-gateway/other" } })).toContain("keeladm-gateway/other");
  });

  test("someone else's object of a wanted name is left alone", async () => {
    await inHosting("create", "configmap", "lab-etcd");
    expect(await refusalOf({})).toContain("ConfigMap lab-etcd exists in lab, and is not this cluster's");
    await inHosting("delete", "configmap", "lab-etcd");
  });
});

test("a cluster with no workers is made, by a second run if the first is killed, and only one runs at a time", async () => {
  before = await everything();
  write({ workers: [] });
  const first = keeladm.launch(["apply", "--yes"]);
  await first.printed(/write-objects \(/);
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("the Lease lab-lock"),
  });
  first.child.kill("SIGKILL");
  expect(await first.done).toMatchObject({ status: null });
  await keeladm.ok("apply", "--yes");
  kubectl = await kubectlFor(keeladm);
  await setWord("first");
  expect(await keeladm.json("status")).toMatchObject({ healthy: true, nodes: [] });
  expect(await inHosting("get", "leases")).toBe("");
  await expectSettled();
});

test("it has the safe defaults of a cluster on hosts", async () => {
  const stored = await dev.lab.sh(
    "worker-1",
    "cat /var/lib/keeladm-volumes/*/etcd-*/member/wal/*.wal | tr -cd '[:print:]' | grep -o 'secrets/default/vault.\\{0,200\\}'",
  );
  expect(stored).toContain("k8s:enc:secretbox");
  expect(await inHosting("logs", "deployment/lab-api", "--container=kube-apiserver")).toMatch(
    /"kind":"Event".*"name":"vault"/,
  );
  expect((await kubectl.attempt("get", "--raw=/debug/pprof/")).stderr).toContain("NotFound");
});

test("a worker from a hosts pool joins it", async () => {
  write();
  await keeladm.ok("apply", "--yes");
  expect(await readyNodes(kubectl)).toEqual(["w1"]);
  load = await startPodLoad(lab, kubectl, "w1");
});

test("a new flag restarts only the API server, and a bad one leaves the old pod serving", async () => {
  const withFlag = (value) => write({ spec: { kubernetes: { apiServer: { extraArgs: { "event-ttl": value } } } } });
  const [uids, began] = [await podUids(), Date.now()];
  withFlag("soon");
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('invalid argument "soon"'),
  });
  withFlag("2h");
  expect((await keeladm.ok("plan")).stdout).toContain("event-ttl");
  await keeladm.ok("apply", "--yes");
  expect((await dev.pods("lab", "api")).map(({ spec }) => spec.containers[0].command)).toEqual([
    expect.arrayContaining(["--event-ttl=2h"]),
  ]);
  expect((await podUids()).filter((uid) => uids.includes(uid))).toHaveLength(2);
  await load.awaitWrite();
  expect(await failuresSince(load, began)).toEqual([]);
  write();
  await keeladm.ok("apply", "--yes");
  await expectSettled();
});

test("a file that a flag names reaches the API server, and is in a backup", async () => {
  const [path, content, backup] = ["/etc/people/tokens.csv", "open-sesame,ada,1\n", join(lab.folder, "with-file.tar")];
  write({
    files: [{ path, content }],
    spec: { kubernetes: { apiServer: { extraArgs: { "token-auth-file": path } } } },
  });
  await keeladm.ok("apply", "--yes");
  const asAda = `curl -sk -H 'Authorization: Bearer open-sesame' https://127.0.0.1:7445/api/v1/nodes`;
  expect(await lab.sh("w1", asAda)).toContain("ada");
  await expectSettled();
  await keeladm.ok("backup", "--out", backup);
  expect(execFileSync("tar", ["-xOf", backup, "files/0"], { encoding: "utf8" })).toBe(content);
  write();
  await keeladm.ok("apply", "--yes");
});

test("a chart is installed, a node drained and etcd looked after, as in any cluster", async () => {
  const chart = join(lab.folder, "site");
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), "{apiVersion: v2, name: site, version: 1.0.0}");
  writeFileSync(
    join(chart, "templates/page.yaml"),
    stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "page" } }),
  );
  write({ spec: { addons: [{ name: "site", helm: { chart, namespace: "default" } }] } });
  const saved = join(lab.folder, "plan.json");
  await keeladm.ok("plan", "--out", saved);
  await keeladm.ok("apply", "--plan", saved, "--yes");
  expect(await kubectl.ok("get", "configmaps")).toContain("page");
  write();
  await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
  await keeladm.ok("drain", "w1", "--yes");
  expect(await kubectl.ok("get", "nodes")).toContain("SchedulingDisabled");
  await keeladm.ok("uncordon", "w1");
  await keeladm.ok("etcd", "defrag");
  expect((await keeladm.ok("etcd", "status")).stdout).toContain("lab-etcd-0");
  await expectSettled();
});

test("certs renew has the API server serve a new certificate, and restarts nothing", async () => {
  const [{ serialNumber }, uids] = [await servedCertificate(), await podUids()];
  expect((await keeladm.ok("certs", "check")).stdout).toMatch(/apiserver-etcd-client .* 364/);
  await keeladm.ok("certs", "renew", "--yes");
  await expect.poll(async () => (await servedCertificate()).serialNumber).not.toBe(serialNumber);
  expect(await podUids()).toEqual(uids);
});

test("the upkeep renews certificates that are near their end, with no operator", async () => {
  const dying = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null -days 2 -subj /CN=old";
  const patch = {
    data: { "scheduler.crt": execFileSync("openssl", dying.split(" "), { stdio: "pipe" }).toString("base64") },
  };
  await inHosting("patch", "secret", "lab-pki", "--patch", JSON.stringify(patch));
  expect(JSON.parse((await keeladm.attempt("status", "-o", "json")).stdout).hosted.certificateDaysLeft).toBe(1);
  await inHosting("create", "job", "by-hand", "--from=cronjob/lab-upkeep");
  await expect.poll(async () => (await keeladm.json("status")).hosted.certificateDaysLeft).toBe(364);
});

test.for(["secrets-key", "service-account-key", "ca"])(
  "rotate %s keeps the pod signed in, and the Secrets readable",
  async (key) => {
    const file = { "secrets-key": "keeladm-encryption.yaml", "service-account-key": "sa.key", ca: "etcd_ca.crt" }[key];
    const stored = async () => (await dev.kubectl.json("get", "secret", "lab-keys", "--namespace=lab")).data[file];
    const [old, token, began] = [await stored(), await kubectl.ok("create", "token", "default"), Date.now()];
    await keeladm.ok("rotate", key, "--yes");
    expect(await stored()).not.toBe(old);
    expect((await kubectl.attempt("get", "nodes")).status).toBe(key === "ca" ? 1 : 0);
    kubectl = await kubectlFor(keeladm);
    const review = { apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: { token } };
    const { stdout } = await kubectl.pipe(JSON.stringify(review), "create", "-f", "-", "-o", "json");
    expect(JSON.parse(stdout).status.authenticated ?? false).toBe(key !== "service-account-key");
    await load.awaitWrite();
    expect((await load.since(began)).filter(({ failure = "" }) => /Unauthorized|x509|^40[13] /.test(failure))).toEqual(
      [],
    );
    expect(await word()).toBe("first");
    expect(await kubectl.ok("logs", "--namespace=load", "daemonset/load")).toContain("Starting to serve");
    await expectSettled();
  },
);

test("a stopped cluster starts with three replicas, though the run is killed as the first member joins", async () => {
  write({ hosted: { replicas: 0 } });
  await keeladm.ok("apply", "--yes");
  expect(await dev.pods("lab")).toEqual([]);
  write({ hosted: { replicas: 3 } });
  const killed = keeladm.launch(["apply", "--yes"]);
  await killed.printed(/add-etcd-member \(/);
  await expect.poll(() => inHosting("logs", "lab-etcd-0"), { interval: 20 }).toContain("lab-etcd-1");
  killed.child.kill("SIGKILL");
  await inHosting("delete", "lease", "lab-lock");
  await keeladm.ok("apply", "--yes");
  expect((await keeladm.json("status")).etcd.failuresTolerated).toBe(1);
});

test("a member that has lost its volume joins anew, and the cluster shrinks to one with every write", async () => {
  await inHosting("delete", "pvc/data-lab-etcd-0", "pod/lab-etcd-0");
  await expect.poll(async () => (await keeladm.ok("plan")).stdout).toContain("has lost its volume");
  await keeladm.ok("apply", "--yes");
  expect((await keeladm.json("status")).etcd.failuresTolerated).toBe(1);
  write();
  await keeladm.ok("apply", "--yes");
  expect((await keeladm.json("status")).etcd.members).toMatchObject([{ name: "lab-etcd-0", healthy: true }]);
  expect(await inHosting("get", "pvc", "-o", "jsonpath={.items[*].metadata.name}")).toBe(
    "data-lab-etcd-0 lab-snapshots",
  );
  await load.awaitWrite();
  expect(await lostWrites(load, kubectl)).toEqual([]);
  await expectSettled();
});

test("a backup takes it back in place, and the snapshot from before that forward again", async () => {
  const path = join(lab.folder, "backup.tar");
  await keeladm.ok("backup", "--out", path);
  await setWord("second");
  expect(await keeladm.attempt("restore", path, "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("--in-place"),
  });
  await keeladm.ok("restore", path, "--in-place", "--yes");
  expect(await word()).toBe("first");
  const { name } = (await keeladm.json("backup", "list")).backups.find((each) => each.name.includes("before-restore"));
  const served = await revisionOf(kubectl);
  await keeladm.ok("restore", name, "--in-place", "--yes");
  expect(await word()).toBe("second");
  expect(await revisionOf(kubectl)).toBeGreaterThan(served + 1_000_000);
  await load.awaitWrite();
  await startPods(kubectl, pod("after"));
  await expectSettled();
});

test("an only member that has lost its volume starts no empty cluster, and a backup from S3 brings it back", async () => {
  const key = await newAgeKey();
  store = await startStore({ address: dev.lab.onSegment(254) });
  write({ spec: { backups: { recipients: [key.recipient], s3: store.s3 } } });
  await keeladm.ok("apply", "--yes");
  const [object] = await store.objects();
  expect(await keeladm.json("status")).toMatchObject({ healthy: true });

  await inHosting("delete", "pvc/data-lab-etcd-0", "pod/lab-etcd-0");
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("etcd has lost its quorum"),
  });
  await keeladm.ok("restore", object, "--in-place", "--identity", key.identityFile, "--yes");
  expect(await word()).toBe("second");
  await expectSettled();
});

test("diagnose has the pods' logs, and none of the keys", async () => {
  const path = join(lab.folder, "evidence.tar.gz");
  await keeladm.ok("diagnose", "--out", path);
  expect(execFileSync("tar", ["-tzf", path], { encoding: "utf8" })).toContain("lab-etcd-0.etcd.log");
  const text = execFileSync("tar", ["-xzOf", path], { encoding: "utf8", maxBuffer: 2 ** 30 });
  const { data } = await dev.kubectl.json("get", "secret", "lab-keys", "--namespace=lab");
  const secrets = [storeKeys.secretKey, data["ca.key"], atob(data["ca.key"]).split("\n")[1]];
  expect(secrets.filter((secret) => text.includes(secret))).toEqual([]);
});

test("destroy resets the worker, and leaves the namespace as it found it", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  await expect.poll(everything).toBe(before);
  await lab.sh("w1", "test ! -e /etc/kubernetes/kubelet.conf; ! ip address | grep -F 240.0.0.1");
});
