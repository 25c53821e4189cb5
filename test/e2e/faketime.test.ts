import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect } from "../../src/clients/kube/connect.ts";
import { renderKubeconfig } from "../../src/clients/kube/kubeconfig.ts";
import { keepCertificates } from "../../src/faketime/certificates.ts";
import { readClock } from "../../src/faketime/clock.ts";
import { registrationPath } from "../../src/faketime/names.ts";
import { newAuthority } from "../clients/kube/pki.ts";
import { send } from "../faketime/support/https.ts";
import { excludeKey, patched, processKey, reviewOf, timeKey, variablesOf } from "../faketime/support/reviews.ts";
import { freePorts, startBareApi } from "./support/bare-api.ts";
import { keeladmWith, kubectlWith } from "./support/cli.ts";
import { buildClockImage, clockImage, importImage } from "./support/clock-image.ts";
import { scratchFolder } from "./support/machine.ts";

const own = "keeladm-faketime";
const day = 86_400_000;
const soon = { interval: 100 };

const namespace = (name, level = "restricted") => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, labels: { "pod-security.kubernetes.io/enforce": level } },
});
const container = (name, ...command) => ({
  name,
  image: clockImage,
  ...(command.length > 0 && { command }),
  securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ["ALL"] } },
});
/** It passes `restricted`. */
const template = (annotations, spec = {}) => ({
  metadata: { annotations },
  spec: {
    containers: [container("main", "sleep", "3600")],
    securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: "RuntimeDefault" } },
    terminationGracePeriodSeconds: 0,
    ...spec,
  },
});
const pod = (where, name, annotations, spec) => ({
  ...template(annotations, spec),
  apiVersion: "v1",
  kind: "Pod",
  metadata: { namespace: where, name, annotations },
});
const clockOf = ({ metadata }) => JSON.parse(metadata.annotations?.["keeladm/clock"] ?? "null");

/** `faketime` on one cluster. */
function faketimeOn(kubeconfig, env = {}) {
  const keeladm = keeladmWith(["--kubeconfig", kubeconfig], { env });
  const inGroup = (name) => [name, (...args) => keeladm[name]("faketime", ...args)];
  return { ...Object.fromEntries(["ok", "attempt", "json"].map(inGroup)), launch: keeladm.launch };
}

describe("with a bare API server", () => {
  let api, faketime;
  const create = (body, query = "") =>
    api.client.send({ method: "POST", path: `/api/v1/namespaces/${body.metadata.namespace}/pods${query}`, body });
  const tryOut = (...args) => create(pod(...args), "?dryRun=All");
  const trusted = async () =>
    (await api.client.get(registrationPath)).webhooks.map(({ clientConfig }) => atob(clientConfig.caBundle));

  beforeAll(async () => {
    api = await startBareApi();
    faketime = faketimeOn(api.kubeconfig);
    for (const name of ["shop", "plain", "hooks"]) await api.client.apply(namespace(name));
  });
  afterAll(() => api?.stop());

  describe("serve", () => {
    const servers = [];
    let ports, pair;

    beforeAll(async () => {
      ports = await freePorts(2);
      pair = api.authority.issue("hook", "/CN=hook", ["hook.hooks.svc", "127.0.0.1"]);
      const stale = newAuthority(scratchFolder());
      writeFileSync(join(api.folder, "trusted.crt"), stale.cert + stale.key);
      await api.kubectl("create", "-n", "hooks", "service", "externalname", "hook", "--external-name=localhost");
      const common = ["faketime", "serve", "--address=127.0.0.1", "--service-name=hook", "--service-namespace=hooks"];
      const tls = ["--tls-cert", pair.certFile, "--tls-key", pair.keyFile, "--tls-ca", join(api.folder, "trusted.crt")];
      const { launch } = faketimeOn(api.kubeconfig, { CLUSTER_MODE: "true", Namespace_Delay_Timeout: "3600" });
      servers.push(launch([...common, ...tls, `--port=${ports[0]}`, `--service-port=${ports[0]}`]));
      servers.push(launch([...common, ...tls, `--port=${ports[1]}`, "--no-register"]));
      await Promise.all(servers.map(({ printed }) => printed(/Serving on/)));
    });
    afterAll(async () => {
      await Promise.all(servers.map(({ child, done }) => (child.kill(), done)));
      await api.kubectl("delete", "-n", "hooks", "configmap", `${own}-starts`);
    });

    const atSecondReplica = async (body, request = {}) => {
      const review = reviewOf(body, { namespace: body.metadata.namespace, ...request });
      return patched(body, (await send({ port: ports[1], ca: api.authority.cert, body: review })).review.response);
    };

    test("registers itself with no key, and repairs a stale CA", async () => {
      expect((await trusted()).join()).not.toContain("PRIVATE");
      await expect.poll(() => tryOut("shop", "a", { [timeKey]: "+1d" }).catch(String), soon).toMatch(/certificate/);
      writeFileSync(join(api.folder, "trusted.crt"), api.authority.cert);
      await expect.poll(() => tryOut("shop", "a", { [timeKey]: "+1d" }).then(clockOf), soon).not.toBeNull();
    });

    test("a patched pod passes `restricted`, and a second pass over the stored pod changes nothing", async () => {
      const annotations = { [timeKey]: "2030-01-01", [processKey]: "" };
      const stored = await create(pod("shop", "twice", annotations, { initContainers: [container("first", "true")] }));
      expect(stored.spec.initContainers.map(({ name }) => name)).toEqual([own, "first"]);
      expect(await atSecondReplica(stored)).toEqual(stored);
    });

    test("a bad value is refused with the forms that work", async () => {
      await expect(tryOut("shop", "bad", { [timeKey]: "+banana" })).rejects.toThrow(
        /"\+banana" is not a time.*-7h20m40s/,
      );
    });

    test("in CLUSTER_MODE, replicas share a date's start, which a dry run does not set", async () => {
      const asking = (where) => pod(where, "shared", { [timeKey]: "2031-05-06 07:08:09" });
      const dry = clockOf(await create(asking("shop"), "?dryRun=All"));
      const [first, second] = await Promise.all([create(asking("shop")), atSecondReplica(asking("shop"))]);
      expect(clockOf(second)).toEqual(clockOf(first));
      expect(clockOf(first).realMs).toBeGreaterThan(dry.realMs);
      expect(clockOf(await create(asking("plain"))).realMs).toBeGreaterThan(clockOf(first).realMs);
    });

    test("a namespace's pods get one clock from either replica, and advance and unset reach them", async () => {
      await create(pod("shop", "early"));
      const set = await faketime.json("set", "-n", "shop", "-7h20m40s");
      expect(set).toMatchObject({ offsetSeconds: -26_440, warnings: [expect.stringContaining("early")] });
      const [first, second] = [await create(pod("shop", "one")), await atSecondReplica(pod("shop", "two"))];
      expect(clockOf(second)).toEqual(clockOf(first));
      expect(variablesOf(first.spec.containers[0]).KEELADM_FAKETIME).toBe("/keeladm-clock/clock");

      await Promise.all(["1d", "2d"].map((offset) => faketime.ok("advance", "-n", "shop", offset)));
      const offsetOf = async (name) =>
        readClock(clockOf(await api.client.get(`/api/v1/namespaces/shop/pods/${name}`)), 0);
      expect(await offsetOf("one")).toBe(3 * day - 26_440_000);
      const [{ pods }] = (await faketime.json("status")).namespaces;
      expect(Object.fromEntries(pods.map(({ name, clock }) => [name, clock]))).toEqual({
        early: "missing",
        one: "namespace",
        shared: "own",
        twice: "own",
      });

      await faketime.ok("unset", "-n", "shop");
      expect(await offsetOf("one")).toBe(0);
      expect(clockOf(await tryOut("shop", "later"))).toBeNull();
    });

    test.concurrent.each([
      [["set", "-n", "kube-system", "+1d"], 4, "must start without the webhook"],
      [["set", "-n", "hooks", "+1d"], 4, "must start without the webhook"],
      [["set", "-n", "nowhere", "+1d"], 1, "there is no namespace nowhere"],
      [["set", "-n", "../nodes", "+1d"], 2, "is not a namespace's name"],
      [["set", "-n", "plain", "1970-01-01"], 2, "1980 to 2261"],
      [["set", "-n", "plain", "+1d", "--restrat"], 2, "too many arguments"],
      [["advance", "-n", "plain", "1d"], 1, "has no fake clock"],
    ])("%j is refused", async (args, status, message) => {
      expect(await faketime.attempt(...args)).toMatchObject({ status, stderr: expect.stringContaining(message) });
    });
  });

  // With no nodes, the webhook that is installed here never comes up.
  describe("install", () => {
    beforeAll(async () => {
      await faketime.ok("install", "--no-wait", "--image", "images.invalid/node:20", "--cluster-mode");
      await faketime.ok("set", "-n", "shop", "+1d");
    });
    const deployment = () => api.client.get(`/apis/apps/v1/namespaces/${own}/deployments/${own}`);

    test("again changes nothing, keeps the choices, and repairs the CA", async () => {
      const [before, bundles] = [await deployment(), await trusted()];
      const stale = [{ op: "replace", path: "/webhooks/0/clientConfig/caBundle", value: btoa(api.authority.cert) }];
      await api.kubectl("patch", "mutatingwebhookconfiguration", own, "--type=json", "-p", JSON.stringify(stale));
      expect(await faketime.json("install", "--no-wait")).toMatchObject({ initImage: "images.invalid/node:20" });
      expect([await deployment(), await trusted()]).toEqual([before, bundles]);
      expect(before.spec.replicas).toBe(2);
    });

    test("with the webhook down, only pods that ask for fake time are held back", async () => {
      const failedOnLoopback = /failed calling webhook.*dial tcp 127\./;
      await expect(tryOut("plain", "asks", { [timeKey]: "+1d" })).rejects.toThrow(failedOnLoopback);
      await expect(tryOut("shop", "follows")).rejects.toThrow(failedOnLoopback);
      await api.kubectl("label", "namespace", "kube-system", own, "keeladm/fake-time=on");
      const { spec } = (await deployment()).spec.template;
      const admitted = await Promise.all([
        tryOut("plain", "plain"),
        tryOut("shop", "excluded", { [excludeKey]: "*" }),
        tryOut("kube-system", "system"),
        create({ metadata: { name: "replica", namespace: own }, spec }, "?dryRun=All"),
      ]);
      expect(admitted.map(clockOf)).toEqual([null, null, null, null]);
    });

    test("its account can renew its certificate, trusted before it is served, and little else", async () => {
      const user = { token: await api.kubectl("create", "token", "-n", own, own) };
      const kubeconfig = join(api.folder, "replica");
      writeFileSync(kubeconfig, renderKubeconfig({ name: "a", userName: "a", ...api, ca: api.authority.cert, user }));
      const connection = await connect({ kubeconfig });
      const { client } = connection;
      const replicasAt = (days) => Promise.all([1, 2].map(() => keepCertificates(client, Date.now() + days * day)));

      const [first] = await replicasAt(0);
      expect(await replicasAt(300)).toEqual([first, first]);
      const bundles = await trusted();
      const [second] = await replicasAt(301);
      expect(second.cert).not.toBe(first.cert);
      expect(bundles).toEqual([first.cert + second.cert, first.cert + second.cert]);
      await replicasAt(366);
      expect(await trusted()).toEqual([second.cert, second.cert]);

      for (const path of ["/api/v1/secrets", `/api/v1/namespaces/${own}/secrets/other`, "/api/v1/namespaces/shop/pods"])
        await expect(client.get(path)).rejects.toThrow(/403/);
      connection.close();
    });

    test("uninstall removes every object and every namespace's clock", async () => {
      expect(await faketime.json("uninstall", "--no-wait")).toEqual({ removed: true });
      const kinds =
        "deploy,svc,cm,secret,sa,role,rolebinding,clusterrole,clusterrolebinding,mutatingwebhookconfiguration";
      expect(await api.kubectl("get", "-A", "-o", "name", kinds)).not.toContain(own);
      expect(await faketime.json("status")).toEqual({ installed: false, readyReplicas: 0, namespaces: [] });
    });
  });
});

describe("in real pods", () => {
  const keeladm = keeladmWith(["--name", "faketime"]);
  let faketime, kubectl, submitted;
  const date = "2031-12-31T23:00:00Z";
  const job = (where, name, annotations, spec) => ({
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { namespace: where, name },
    spec: { backoffLimit: 0, template: template(annotations, { restartPolicy: "Never", ...spec }) },
  });
  const sample = (name) => `/usr/local/bin/${name}`;
  const languages = {
    initContainers: [container("init", "date", "+%s")],
    containers: [
      container("shell", "bash", "-c", "date +%s"),
      container("python", "python3", sample("sample.py")),
      container("node", "node", sample("sample.mjs")),
      container("java", "/java/bin/java", "-cp", sample(""), "Sample"),
      container("musl", "bash", "-c", "clocks-musl && waits-musl"),
      container("excluded", "date", "+%s"),
    ],
  };
  const { metadata, spec } = template();
  const labels = { app: "web" };
  const web = {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace: "shared", name: "web" },
    spec: { selector: { matchLabels: labels }, template: { metadata: { ...metadata, labels }, spec } },
  };

  beforeAll(async () => {
    const [up, archive] = await Promise.all([
      keeladm.json("up", "--from", "packages", "--workers", "0"),
      buildClockImage(),
    ]);
    faketime = faketimeOn(up.kubeconfig);
    kubectl = await kubectlWith(readFileSync(up.kubeconfig, "utf8"));
    await kubectl.apply(namespace("strict"), namespace("shared"), namespace("open", "privileged"));
    await Promise.all([faketime.ok("install"), importImage("faketime", archive).then(() => kubectl.apply(web))]);
    submitted = Date.now();
    await kubectl.apply(
      job("strict", "languages", { [timeKey]: date, [excludeKey]: "excluded" }, languages),
      job(
        "strict",
        "go",
        { [timeKey]: date, [processKey]: "sample-go" },
        { containers: [container("go", "sample-go")] },
      ),
      job("open", "go", { [timeKey]: date, [processKey]: "sample-go" }, { containers: [container("go")] }),
    );
  });
  afterAll(() => keeladm.ok("down"));

  async function outputOf(where, name, from) {
    const status = async () => (await kubectl.json("get", "-n", where, "job", name)).status;
    await expect.poll(status).toSatisfy(({ succeeded, failed }) => succeeded || failed);
    const output = await kubectl.ok("logs", "-n", where, `job/${name}`, "-c", from);
    expect({ ...(await status()), output }).toMatchObject({ succeeded: 1 });
    return output.split(/\s+/).map(Number);
  }
  const since = (start) => (seconds) =>
    seconds >= start / 1000 - 1 && seconds <= (start + Date.now() - submitted) / 1000;
  const isFake = since(Date.parse(date));

  // These come first, so that their waits overlap with the Jobs'.
  test("a namespace has one clock: after --restart, in a later pod, after a crash, and when it is advanced", async () => {
    await kubectl.ok("rollout", "status", "-n", "shared", "deployment/web");
    expect(await faketime.json("set", "-n", "shared", "2040-02-29 12:00:00", "--restart")).toMatchObject({
      restarted: ["deployment/web"],
    });
    const crashOnce = "[[ -e /state/ran ]] && exec sleep 3600; : >/state/ran; exit 1";
    const crashing = {
      ...container("main", "bash", "-c", crashOnce),
      volumeMounts: [{ name: "state", mountPath: "/state" }],
    };
    await kubectl.apply(
      pod("shared", "late", {}, { containers: [crashing], volumes: [{ name: "state", emptyDir: {} }] }),
    );
    await kubectl.ok("rollout", "status", "-n", "shared", "deployment/web");
    const stateOfLate = async () =>
      (await kubectl.json("get", "-n", "shared", "pod", "late")).status.containerStatuses?.[0];
    await expect.poll(stateOfLate).toMatchObject({ restartCount: 1, ready: true });

    // Hosts share this machine's clock, so a pod's reading must lie between two of the namespace's.
    const agrees = async (target) => {
      const before = Date.now();
      const read = Number(await kubectl.ok("exec", "-n", "shared", target, "-c", "main", "--", "date", "+%s%3N"));
      const after = Date.now();
      const clock = clockOf(await kubectl.json("get", "namespace", "shared")) ?? {
        realMs: 0,
        fakeMs: 0,
        rateMillionths: 1e6,
      };
      return read >= readClock(clock, before) - 1 && read <= readClock(clock, after);
    };
    const bothAgree = () => Promise.all(["late", "deployment/web"].map(agrees));
    await expect.poll(bothAgree, soon).toEqual([true, true]);

    expect((await faketime.json("advance", "-n", "shared", "1y")).time).toMatch(/^2041-02-28T12/);
    await expect.poll(bothAgree, soon).toEqual([true, true]);
    expect(await stateOfLate()).toMatchObject({ restartCount: 1 });
    expect((await faketime.ok("status")).stdout).toMatch(/2 installed replicas ready[^]*shared +2041-02-28/);
  });

  test.each(["init", "shell", "musl"])("%s reads the fake time, under `restricted`, and the Job ends", async (name) => {
    expect((await outputOf("strict", "languages", name))[0]).toSatisfy(isFake);
  });

  test.each([
    ["strict", "languages", "python"],
    ["strict", "languages", "node"],
    ["strict", "languages", "java"],
    ["strict", "go", "go"],
    ["open", "go", "go"],
  ])("in %s/%s, %s reads it and its waits keep their length", async (...place) => {
    const [seconds, waited] = await outputOf(...place);
    expect(seconds).toSatisfy(isFake);
    expect(waited).toBeGreaterThanOrEqual(990);
  });

  test("a container that is left out reads the real time", async () => {
    expect((await outputOf("strict", "languages", "excluded"))[0]).toSatisfy(since(submitted));
  });

  test("uninstall puts running pods back on the real time", async () => {
    await faketime.ok("uninstall", "--no-wait");
    const read = async () =>
      Number(await kubectl.ok("exec", "-n", "shared", "late", "-c", "main", "--", "date", "+%s"));
    await expect.poll(read, soon).toSatisfy(since(submitted));
  });
});
