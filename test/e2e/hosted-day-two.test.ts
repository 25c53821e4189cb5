import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { useHelm } from "./support/charts.ts";
import { failuresSince } from "./support/pod-load.ts";
import { Tenant } from "./support/tenant.ts";
import { readyNodes } from "./support/workloads.ts";

const tenant = new Tenant("hosted-day-two");
const { lab, keeladm, inHosting, everything, word, setWord, storedWords, expectSettled } = tenant;
let load, before;

const podUids = async () => (await tenant.hosting.pods("lab")).map(({ metadata }) => metadata.uid);

async function servedCertificate() {
  const socket = connect({ ...tenant.hosting.gateway, servername: "lab.example", rejectUnauthorized: false });
  await once(socket, "secureConnect");
  const certificate = new X509Certificate(socket.getPeerCertificate().raw);
  socket.destroy();
  return certificate;
}

beforeAll(async () => {
  await useHelm();
  await tenant.start();
});

afterAll(() => tenant.close());

describe("before anything is made", () => {
  /** Returns what `apply` says, once it is sure that it has failed and changed nothing. */
  async function refusalOf(file) {
    const objects = await everything();
    tenant.write(file);
    const { status, stderr } = await keeladm.attempt("apply", "--yes");
    expect([status === 0, await everything()]).toEqual([false, objects]);
    await lab.sh("w1", "test ! -e /etc/keeladm");
    return stderr;
  }

  test("missing permissions are named, all at once", async () => {
    expect(await refusalOf({})).toMatch(
      /gateways in the whole cluster[^]*statefulsets in lab[^]*pods\/portforward in lab[^]*tlsroutes in lab/,
    );
    await tenant.grant();
  });

  test("a missing StorageClass is named", async () => {
    const withClass = (storageClass) => refusalOf({ hosted: { kubeconfig: tenant.hosting.kubeconfig, storageClass } });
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
  tenant.write({ workers: [] });
  const first = keeladm.launch(["apply", "--yes"]);
  await first.printed(/write-objects \(/);
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("the Lease lab-lock"),
  });
  first.child.kill("SIGKILL");
  expect(await first.done).toMatchObject({ status: null });
  await keeladm.ok("apply", "--yes");
  await tenant.signIn();
  await setWord("first");
  expect(await keeladm.json("status")).toMatchObject({ healthy: true, nodes: [] });
  expect(await inHosting("get", "leases")).toBe("");
  await expectSettled();
});

test("it has the safe defaults of a cluster on hosts", async () => {
  expect(await storedWords()).toContain("k8s:enc:secretbox");
  expect(await inHosting("logs", "deployment/lab-api", "--container=kube-apiserver")).toMatch(
    /"kind":"Event".*"name":"vault"/,
  );
  expect((await tenant.kubectl.attempt("get", "--raw=/debug/pprof/")).stderr).toContain("NotFound");
});

test("a worker from a hosts pool joins it", async () => {
  await tenant.apply();
  expect(await readyNodes(tenant.kubectl)).toEqual(["w1"]);
  load = await tenant.startLoad();
});

test("a new flag restarts only the API server, and a bad one leaves the old pod serving", async () => {
  const withFlag = (value) =>
    tenant.write({ spec: { kubernetes: { apiServer: { extraArgs: { "event-ttl": value } } } } });
  const [uids, began] = [await podUids(), Date.now()];
  withFlag("soon");
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('invalid argument "soon"'),
  });
  withFlag("2h");
  expect((await keeladm.ok("plan")).stdout).toContain("event-ttl");
  await keeladm.ok("apply", "--yes");
  expect((await tenant.hosting.pods("lab", "api")).map(({ spec }) => spec.containers[0].command)).toEqual([
    expect.arrayContaining(["--event-ttl=2h"]),
  ]);
  expect((await podUids()).filter((uid) => uids.includes(uid))).toHaveLength(2);
  await load.awaitWrite();
  expect(await failuresSince(load, began)).toEqual([]);
  await tenant.apply();
  await expectSettled();
});

test("a file that a flag names reaches the API server, and is in a backup", async () => {
  const [path, content, backup] = ["/etc/people/tokens.csv", "open-sesame,ada,1\n", join(lab.folder, "with-file.tar")];
  tenant.write({
    files: [{ path, content }],
    spec: { kubernetes: { apiServer: { extraArgs: { "token-auth-file": path } } } },
  });
  await keeladm.ok("apply", "--yes");
  const asAda = `curl -sk -H 'Authorization: Bearer open-sesame' https://127.0.0.1:7445/api/v1/nodes`;
  expect(await lab.sh("w1", asAda)).toContain("ada");
  await expectSettled();
  await keeladm.ok("backup", "--out", backup);
  expect(execFileSync("tar", ["-xOf", backup, "files/0"], { encoding: "utf8" })).toBe(content);
  await tenant.apply();
});

test("a chart is installed, a node drained and etcd looked after, as in any cluster", async () => {
  const chart = join(lab.folder, "site");
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), "{apiVersion: v2, name: site, version: 1.0.0}");
  writeFileSync(
    join(chart, "templates/page.yaml"),
    stringify({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "page" } }),
  );
  tenant.write({ spec: { addons: [{ name: "site", helm: { chart, namespace: "default" } }] } });
  const saved = join(lab.folder, "plan.json");
  await keeladm.ok("plan", "--out", saved);
  await keeladm.ok("apply", "--plan", saved, "--yes");
  expect(await tenant.kubectl.ok("get", "configmaps")).toContain("page");
  tenant.write();
  await keeladm.ok("apply", "--prune", "--yes", "--confirm", "lab");
  await keeladm.ok("drain", "w1", "--yes");
  expect(await tenant.kubectl.ok("get", "nodes")).toContain("SchedulingDisabled");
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
    const stored = async () =>
      (await tenant.hosting.kubectl.json("get", "secret", "lab-keys", "--namespace=lab")).data[file];
    const [old, token, began] = [await stored(), await tenant.kubectl.ok("create", "token", "default"), Date.now()];
    await keeladm.ok("rotate", key, "--yes");
    expect(await stored()).not.toBe(old);
    expect((await tenant.kubectl.attempt("get", "nodes")).status).toBe(key === "ca" ? 1 : 0);
    await tenant.signIn();
    const review = { apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec: { token } };
    const { stdout } = await tenant.kubectl.pipe(JSON.stringify(review), "create", "-f", "-", "-o", "json");
    expect(JSON.parse(stdout).status.authenticated ?? false).toBe(key !== "service-account-key");
    await load.awaitWrite();
    expect((await load.since(began)).filter(({ failure = "" }) => /Unauthorized|x509|^40[13] /.test(failure))).toEqual(
      [],
    );
    expect(await word()).toBe("first");
    expect(await tenant.kubectl.ok("logs", "--namespace=load", "daemonset/load")).toContain("Starting to serve");
    await expectSettled();
  },
);

test("destroy resets the worker, and leaves the namespace as it found it", async () => {
  await keeladm.ok("destroy", "--confirm", "lab");
  await expect.poll(everything).toBe(before);
  await lab.sh("w1", "test ! -e /etc/kubernetes/kubelet.conf; ! ip address | grep -F 240.0.0.1");
});
