import { afterAll, beforeAll, expect, test } from "vitest";
import { kubectlFor } from "./support/cli.ts";
import { Lab } from "./support/lab.ts";
import { pod, startPods, taintsOf } from "./support/workloads.ts";

// The settings of one host and of all kubelets, repeated flags, and a file that restarts a component.
const lab = new Lab("own-settings");
const { keeladm } = lab;
const issuers = ["https://a.example", "https://kubernetes.default.svc.cluster.local"];

function write({
  tokens = "first,one,1\n",
  restart = "kube-apiserver",
  own = { labels: { disk: "ssd" }, taints: ["db:NoSchedule"] },
} = {}) {
  lab.write({
    controlPlanes: ["cp1"],
    workers: ["w1"],
    control: { files: [{ path: "/etc/own/tokens.csv", content: tokens, restart: [restart] }] },
    worker: {
      hosts: [{ address: lab.address("w1"), ...own }],
      labels: { disk: "hdd" },
      kubelet: { configuration: { maxPods: null } },
    },
    spec: {
      kubernetes: {
        apiServer: {
          extraArgs: { "service-account-issuer": issuers },
          extraVolumes: [{ name: "own", hostPath: "/etc/own", mountPath: "/own", readOnly: true }],
        },
        controllerManager: { extraArgs: { "node-cidr-mask-size": 27 } },
      },
      kubelet: { extraArgs: { "node-labels": ["z=1", "a=2"] }, configuration: { maxPods: 20 } },
      network: { podCIDRs: ["10.8.0.0/25"] },
      kubeadm: {
        clusterConfiguration: { apiServer: { extraArgs: [{ name: "token-auth-file", value: "/own/tokens.csv" }] } },
      },
    },
  });
}

const nodeNamed = async (name) => (await kubectlFor(keeladm)).json("get", "node", name);
const statusFor = (token) =>
  lab.sh(
    "cp1",
    `curl -sk -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer ${token}' https://127.0.0.1:6443/api`,
  );
const pidOf = (name) => lab.sh("cp1", `pidof ${name}`);

beforeAll(async () => {
  await lab.boot("cp1", "w1");
  write();
  await keeladm.ok("apply");
});

afterAll(() => lab.close());

test("the cluster is as its file says, and then needs nothing", async () => {
  const [control, worker] = [await nodeNamed("cp1"), await nodeNamed("w1")];
  expect(new Set([control.spec.podCIDR, worker.spec.podCIDR])).toEqual(new Set(["10.8.0.0/27", "10.8.0.32/27"]));
  expect([control, worker].map(({ status }) => status.capacity.pods)).toEqual(["20", "110"]);
  expect([worker.metadata.labels, taintsOf(worker)]).toMatchObject([{ disk: "ssd", z: "1", a: "2" }, [{ key: "db" }]]);
  const command = await lab.sh("cp1", "tr '\\0' ' ' </proc/$(pidof kube-apiserver)/cmdline");
  for (const flag of [
    ...issuers.map((issuer) => `--service-account-issuer=${issuer}`),
    "--shutdown-delay-duration",
    "--token-auth-file",
  ])
    expect(command).toContain(flag);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("a host gets its pool's labels and taints back", async () => {
  write({ own: {} });
  expect((await keeladm.json("apply")).actions).toMatchObject([{ kind: "label-node", node: "w1" }]);
  const worker = await nodeNamed("w1");
  expect([worker.metadata.labels.disk, taintsOf(worker)]).toEqual(["hdd", []]);
});

test("a changed file restarts the API server that reads it, and nothing else", async () => {
  const etcd = await pidOf("etcd");
  expect([await statusFor("first"), await statusFor("second")]).toEqual(["200", "401"]);
  write({ own: {}, tokens: "second,two,2\n" });
  expect((await keeladm.json("plan")).actions).toMatchObject([{ node: "cp1", restarts: ["kube-apiserver"] }]);
  await keeladm.ok("apply", "--yes");
  expect([await statusFor("first"), await statusFor("second"), await pidOf("etcd")]).toEqual(["401", "200", etcd]);
});

test("one that keeps it from starting is named, and put right by the next run", async () => {
  write({ own: {}, tokens: "too,short\n" });
  expect(await keeladm.attempt("apply", "--yes")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("tokens.csv"),
  });
  write({ own: {}, tokens: "third,three,3\n" });
  await keeladm.ok("apply", "--yes");
  expect(await statusFor("third")).toBe("200");
});

test("etcd restarts with its API server", async () => {
  const etcd = await pidOf("etcd");
  write({ own: {}, tokens: "fourth,four,4\n", restart: "etcd" });
  await keeladm.ok("apply", "--yes");
  expect([await statusFor("fourth"), (await pidOf("etcd")) === etcd]).toEqual(["200", false]);
  expect(await keeladm.json("plan")).toMatchObject({ actions: [] });
});

test("a restart of containerd is done only once the control plane has settled", async () => {
  write({ own: {}, tokens: "fifth,five,5\n", restart: "containerd" });
  await keeladm.ok("apply", "--yes");
  const settled = await pidOf("etcd kube-apiserver");
  await startPods(await kubectlFor(keeladm), pod("later", { nodeName: "cp1" }));
  expect(await pidOf("etcd kube-apiserver")).toBe(settled);
});
