import { afterAll, beforeAll, expect, test } from "vitest";
import { keeladmWith, kubectlFor } from "./support/cli.ts";
import { cloudBase, cloudImage } from "./support/cloud-init.ts";
import { containerd2Layer } from "./support/containerd.ts";
import { Lab } from "./support/lab.ts";
import { oldestVersion, packages, previousVersion, version } from "./support/machine.ts";
import { mirrorFolder, serveMirror } from "./support/mirror.ts";
import { login, startRegistry } from "./support/registry.ts";
import { publishContainerd } from "./support/runtime-upgrade.ts";
import { fetchAcrossNodes, readyNodes } from "./support/workloads.ts";

// One control plane, and a worker that has joined by itself. That also gets containerd 2 on the way.
const lab = new Lab("minor-versions", oldestVersion);
const keeladm = keeladmWith(["-f", lab.file], { env: { REGISTRY_PASSWORD: login.password } });
const betaApi = "admissionregistration.k8s.io/v1beta1";
let mirror, registry, kubectl, containerd2;

function write(wanted, runtime = {}) {
  const access = { url: `https://${registry.host}`, caFile: registry.caFile, username: login.username };
  const registries = [{ host: "images.invalid", ...access, password: { fromEnv: "REGISTRY_PASSWORD" } }];
  lab.write({
    controlPlanes: ["cp"],
    control: { schedulable: true },
    morePools: [{ name: "burst", role: "worker", selfJoin: {}, runtime }],
    spec: {
      kubernetes: { version: wanted, apiServer: { extraArgs: { "runtime-config": `${betaApi}=true` } } },
      artifacts: { from: "packages", mirror: `http://${mirror.host}`, registries },
    },
  });
}

async function pushWorkerImages() {
  for (const each of [oldestVersion, previousVersion, version])
    await registry.push(`docker-archive:${(await packages(each)).images}/kube-proxy.tar`, `kube-proxy:v${each}`);
  const { images, names } = await packages(oldestVersion);
  const others = {
    "pause:3.10": "catatonit",
    "pause:3.10.1": "catatonit",
    [`coredns:${names.corednsTag}`]: "coredns",
    "busybox:1": "busybox",
  };
  for (const [name, file] of Object.entries(others)) await registry.push(`docker-archive:${images}/${file}.tar`, name);
}

beforeAll(async () => {
  await cloudBase();
  const files = await mirrorFolder(oldestVersion, previousVersion, version);
  containerd2 = await publishContainerd(files, await containerd2Layer());
  await lab.boot("cp");
  const address = lab.onSegment(254);
  [mirror, registry] = [await serveMirror(files, address), await startRegistry({ address })];
  await pushWorkerImages();
  write(oldestVersion);
  await keeladm.ok("apply");
  kubectl = await kubectlFor(keeladm);
  const { stdout: userData } = await keeladm.ok("user-data", "--pool", "burst");
  const sources = { "etc/apt/sources.list": `deb [trusted=yes] http://${mirror.host}/debian-12 ./\n` };
  await lab.bootFrom(await cloudImage("s", userData, sources), "s");
});

afterAll(async () => {
  mirror?.stop();
  await registry?.stop();
  await lab.close();
});

test("the plan shows the whole way, and names a client of an API that goes on it", async () => {
  await expect.poll(() => readyNodes(kubectl)).toEqual(["cp", "s"]);
  await kubectl.ok("get", "--raw", `/apis/${betaApi}/validatingadmissionpolicies`);
  write(previousVersion);
  expect((await keeladm.json("plan")).warnings.join()).not.toContain("removes");
  write(version, { version: containerd2 });
  const { actions, warnings } = await keeladm.json("plan");
  expect(warnings).toContainEqual(
    expect.stringMatching(
      `^Kubernetes 1.34 removes ${betaApi} validatingadmissionpolicies, and it is used by \\S+ with kubectl/`,
    ),
  );
  expect(warnings.join()).not.toContain("cannot be read");
  expect(actions.find(({ kind }) => kind === "update-self-joined").values).toMatchObject([
    { to: previousVersion },
    { path: "containerd", to: containerd2 },
  ]);
  expect(actions.at(-1)).toMatchObject({ kind: "upgrade-kubernetes", subject: version });
});

test("a saved plan takes both nodes through two minor versions in one run", { timeout: 900_000 }, async () => {
  const saved = `${lab.folder}/plan.json`;
  await keeladm.ok("plan", "--out", saved);
  const { stdout, stderr } = await keeladm.ok("apply", "--plan", saved, "-o", "json");
  expect(stderr.match(/Plan for lab|Kubernetes 1\.34 removes \S+ validatingadmissionpolicies,/g)).toHaveLength(2);
  const steps = ["take-snapshot", "update-control-plane", "configure-cluster", "update-kubelet", "update-self-joined"];
  const kinds = JSON.parse(stdout).actions.map(({ kind }) => kind);
  expect(kinds.filter((kind) => steps.includes(kind))).toEqual([...steps, ...steps]);

  const { items } = await kubectl.json("get", "nodes");
  expect(items.map(({ status }) => status.nodeInfo.kubeletVersion)).toEqual([`v${version}`, `v${version}`]);
  expect(items[1].status.nodeInfo.containerRuntimeVersion).toContain(containerd2);
  expect(items[1].metadata.annotations["keeladm/containerd"]).toBe("keeladm");
  expect((await fetchAcrossNodes(kubectl, "s", "cp")).page).toBe("hello");
  await keeladm.ok("plan", "--check");
});
