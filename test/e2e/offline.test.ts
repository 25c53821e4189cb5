import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { installPackages } from "../faketime/support/debian.ts";
import { publishChart, useHelm, writeChart } from "./support/charts.ts";
import { cliPath, keeladmWith, kubectlFor, start, succeeding } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { bareImage, packages, previousVersion, scratchFolder } from "./support/machine.ts";
import { login, startRegistry } from "./support/registry.ts";
import { fetchAcrossNodes, image, pod, processesOn, readyNodes, restartedBetween } from "./support/workloads.ts";

// Five hosts with nothing but systemd and sshd, and no route out.
const lab = new Lab("offline");
const [controlPlanes, workers] = [
  ["cp1", "cp2", "cp3"],
  ["w1", "w2"],
];
const nodes = [...controlPlanes, ...workers];
const at = (name) => join(lab.folder, name);
/** It has no cache to take anything from. */
const env = { KEELADM_HOME: scratchFolder(), REGISTRY_PASSWORD: login.password, API_TOKEN: "a-secret-token" };
const keeladm = keeladmWith(["-f", lab.file], { env });
let addons, kubectl;

const auditPolicy = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  rules: [{ level: "Metadata", verbs: ["create"] }],
};
const ticker = (word) =>
  `[Service]\nEnvironment=WORD=${word}\nExecStart=sleep 3600\n[Install]\nWantedBy=multi-user.target\n`;
const workerFiles = [
  { path: "/etc/motd", source: "./motd", mode: 640 },
  { path: "/etc/app/token", content: { fromEnv: "API_TOKEN" } },
  { path: "/etc/systemd/system/ticker.service", content: ticker("one") },
];

function write({ files = workerFiles, kubernetes = {}, ...spec } = {}, listed = controlPlanes) {
  const apiServer = {
    extraArgs: { "audit-policy-file": "/audit/policy.json", "audit-log-path": "/audit/log" },
    extraVolumes: [{ name: "audit", hostPath: "/etc/audit-api", mountPath: "/audit" }],
  };
  lab.write({
    controlPlanes: listed,
    workers,
    control: { files: [{ path: "/etc/audit-api/policy.json", content: JSON.stringify(auditPolicy) }] },
    worker: { files, hooks: { beforeJoin: ["./tune.sh"] } },
    spec: {
      kubernetes: { apiServer, encryptSecrets: true, ...kubernetes },
      api: { loadBalancer: { keepalived: { addresses: [lab.onSegment(100)] } } },
      artifacts: { bundles: ["./k8s.tar"] },
      addons,
      ...spec,
    },
  });
}

const untouched = async () =>
  expect(
    await Promise.all(nodes.map((name) => lab.sh(name, "ls -d /var/lib/keeladm /opt/* 2>/dev/null || true"))),
  ).toEqual(nodes.map(() => ""));

async function holders(among = controlPlanes) {
  const has = await Promise.all(among.map((name) => lab.sh(name, `ip -brief address show to ${lab.onSegment(100)}`)));
  return among.filter((_, index) => has[index]);
}

beforeAll(async () => {
  await useHelm();
  writeFileSync(at("motd"), Buffer.from([0xff, 0, 13, 10]));
  writeFileSync(
    at("tune.sh"),
    '\uFEFF#!/bin/sh\r\ntest -e /etc/kubernetes/kubelet.conf || echo "$KEELADM_NODE" >/root/tuned\r\n',
  );
});

afterAll(() => lab.close());

test("bundle gathers the programs, both systems' packages, and an add-on's chart and image", async () => {
  const registry = await startRegistry();
  await registry.push(`docker-archive:${(await packages()).images}/busybox.tar`, "private/app:1");
  const app = pod("app", { nodeName: "w1" });
  app.spec.containers[0].image = `${registry.host}/private/app:1`;
  writeChart(at("app"), app);
  addons = [{ name: "app", helm: { chart: "app", repo: (await publishChart(at("app"))).repo, version: "1.0.0" } }];
  const { host, caFile } = registry;
  const registries = [{ host, caFile, username: login.username, password: { fromEnv: "REGISTRY_PASSWORD" } }];
  // No host is up yet: gathering packages mounts and unmounts much, and is not done beside running hosts.
  lab.write({ controlPlanes: [], control: { hosts: ["unused.invalid"] }, spec: { addons, artifacts: { registries } } });
  const flags = [
    "--from",
    "packages",
    "--os",
    "debian-12,debian-13",
    "--image",
    image,
    "--out",
    at("k8s.tar"),
    "-o",
    "json",
  ];
  const made = keeladmWith(["-f", lab.file]).launch(["bundle", ...flags], {
    env: { REGISTRY_PASSWORD: login.password },
  });
  const { parts } = JSON.parse((await succeeding(made.done).finally(registry.stop)).stdout);
  const names = (wanted) => parts.filter(({ kind }) => kind === wanted).map(({ name }) => name);
  expect(names("extra-image")).toEqual([`${host}/private/app:1`, image]);
  expect(names("os-packages")).toEqual(["debian-12", "debian-13"]);
  expect(names("chart")).toHaveLength(1);
});

test("a damaged bundle, or one for another version, is refused before any host changes", async () => {
  const [trixie, bookworm] = [await bareImage("trixie"), await bareImage("bookworm")];
  await lab.bootFrom(trixie, "cp1", "cp2", "w2");
  await lab.bootFrom(bookworm, "cp3", "w1");
  copyFileSync(at("k8s.tar"), at("damaged.tar"));
  const file = await open(at("damaged.tar"), "r+");
  await file.write("damage", 100_000_000).finally(() => file.close());
  write({ artifacts: { bundles: ["./damaged.tar"] } });
  expect(await keeladm.attempt("apply")).toMatchObject({
    status: 4,
    stderr: expect.stringMatching(/damaged.*checksum of kubelet/),
  });
  write({ kubernetes: { version: previousVersion } });
  expect(await keeladm.attempt("apply")).toMatchObject({
    status: 4,
    stderr: expect.stringContaining("k8s.tar is for 1.34.3"),
  });
  await untouched();
});

test("a containerd configuration that cannot be read is refused, and left as it is", async () => {
  write();
  await lab.sh("w2", `mkdir /etc/containerd; echo 'version = ' >/etc/containerd/config.toml`);
  expect(await keeladm.attempt("apply")).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/w2 .*is not TOML/),
  });
  await untouched();
  await lab.sh("w2", "rm /etc/containerd/config.toml");
});

test("after a killed run, the next sends only the rest, and opens no connection but SSH", async () => {
  const first = keeladm.launch(["apply"]);
  await expect.poll(() => lab.sh("w1", "ls /usr/local/bin/containerd")).toBeTruthy();
  first.child.kill("SIGKILL");
  await first.done;
  const sent = () => lab.sh("w1", "stat -c '%i %z' /usr/local/bin/containerd");
  const before = await sent();

  installPackages("strace");
  const tracing = ["--follow-forks", "--seccomp-bpf", "--trace=connect", `--output=${at("connections")}`];
  const { stderr } = await succeeding(
    start("strace", [...tracing, process.execPath, cliPath, "apply", "-f", lab.file], { env }).done,
  );
  expect(await sent()).toBe(before);
  expect(stderr).not.toContain(env.API_TOKEN);
  const dialled = [...readFileSync(at("connections"), "utf8").matchAll(/AF_INET.*?htons\((\d+)\).*?"(.*?)"/g)];
  // Helm reaches the API at this end of an SSH tunnel.
  const beyond = dialled
    .map(([, port, address]) => `${address}:${port}`)
    .filter((each) => !each.startsWith("127.0.0.1:"));
  expect(new Set(beyond)).toEqual(new Set(nodes.map((name) => `${lab.address(name)}:22`)));

  kubectl = await kubectlFor(keeladm);
  expect(await readyNodes(kubectl)).toEqual(nodes);
  expect((await kubectl.json("get", "pod", "app")).status.phase).toBe("Running");
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("the pools' files and hooks, and the API servers' volumes, are in place", async () => {
  expect(
    await lab.sh("w1", "od -An -tx1 /etc/motd; stat -c %a /etc/motd /etc/app/token; cat /root/tuned /etc/app/token"),
  ).toBe("ff 00 0d 0a\n640\n600\nw1\na-secret-token");
  expect(await lab.sh("w2", "systemctl is-active ticker")).toBe("active");
  expect(await lab.sh("cp3", "head -n 1 /etc/audit-api/log")).toContain('"verb":"create"');
});

test("a Secret is encrypted in etcd, and every API server can read it", async () => {
  await kubectl.ok("create", "secret", "generic", "kept", "--from-literal=word=swordfish");
  const pki = "/etc/kubernetes/pki/etcd";
  const etcdctl = `etcdctl --cacert ${pki}/ca.crt --cert ${pki}/peer.crt --key ${pki}/peer.key`.split(" ");
  const stored = await kubectl.ok(
    "exec",
    "-n",
    "kube-system",
    "etcd-cp2",
    "--",
    ...etcdctl,
    "get",
    "/registry/secrets/default/kept",
  );
  expect(stored).toContain("k8s:enc:secretbox:v1:");
  expect(stored).not.toContain("swordfish");
  for (const name of controlPlanes) {
    const { data } = await kubectl.json("get", "secret", "kept", `--server=https://${lab.address(name)}:6443`);
    expect(atob(data.word)).toBe("swordfish");
  }
});

test("a changed file restarts only its unit, a withdrawn one gives way to what was there, and kube-proxy follows its patch", async () => {
  const before = await processesOn(lab, "w1");
  write({
    files: [{ ...workerFiles[2], content: ticker("two") }],
    kubeadm: { kubeProxyConfiguration: { healthzBindAddress: "127.0.0.1:10266" } },
  });
  expect((await keeladm.attempt("apply")).status).toBe(4);
  await keeladm.ok("apply", "--yes");
  expect(
    await lab.sh("w1", "grep -z WORD /proc/$(systemctl show -P MainPID ticker)/environ | tr -d '\\0'; ls /etc/app"),
  ).toBe("WORD=two");
  expect(await lab.sh("w1", "cat /etc/motd")).toContain("Debian");
  expect(restartedBetween(before, await processesOn(lab, "w1"))).toEqual([]);
  await expect.poll(() => lab.sh("w1", "ss -Hltn sport = :10266")).not.toBe("");
});

test("the virtual IP moves when only its holder's API server stops, and when its holder dies", async () => {
  const [first] = await holders();
  await lab.sh(first, "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root/");
  await expect.poll(holders).toEqual([expect.not.stringMatching(first)]);
  await expect.poll(() => kubectl.ok("get", "--raw=/readyz")).toBe("ok");
  await lab.sh(first, "mv /root/kube-apiserver.yaml /etc/kubernetes/manifests/");

  const [second] = await holders();
  await lab.powerOff(second);
  await expect.poll(() => holders(controlPlanes.filter((name) => name !== second))).toHaveLength(1);
  await expect.poll(() => kubectl.ok("get", "--raw=/readyz")).toBe("ok");
});

test("after every host is rebooted, the cluster comes back unaided", async () => {
  await lab.powerOff(...nodes);
  await lab.boot(...nodes);
  const bootedAt = Date.now();
  const renewed = async () =>
    (await kubectl.json("get", "leases", "-n", "kube-node-lease")).items.filter(
      ({ spec }) => Date.parse(spec.renewTime) > bootedAt,
    );
  await expect.poll(renewed).toHaveLength(5);
  await expect.poll(() => readyNodes(kubectl)).toEqual(nodes);
  expect((await fetchAcrossNodes(kubectl, "w1", "w2")).page).toBe("hello");
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("a backup is restored on a bare host, and its Secrets can be read", async () => {
  await keeladm.ok("backup", "--out", at("backup"));
  await lab.powerOff(...controlPlanes);
  await lab.bootFrom(await bareImage("trixie"), "new");
  write({ files: [] }, ["new"]);
  await keeladm.ok("restore", at("backup"), "--yes");
  await expect.poll(async () => atob((await kubectl.json("get", "secret", "kept")).data.word)).toBe("swordfish");
});
