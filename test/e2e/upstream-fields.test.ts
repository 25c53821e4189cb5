// Holds keeladm's tables of fields, flags and mounts against the real kubeadm. It needs no host.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { parseCluster, render } from "../../src/index.ts";
import { checkForKeeladm } from "../../src/kubeadm/checks/settings.ts";
import { clusterFields, kubeletFields, kubeProxyFields } from "../../src/kubeadm/checks/upstream-fields.ts";
import { toYaml } from "../../src/kubeadm/node-configuration.ts";
import { flagsOf } from "../../src/kubeadm/static-pod.ts";
import { minorOf } from "../../src/kubeadm/versions.ts";
import { start } from "./support/cli.ts";
import { packages, previousVersion, scratchFolder, version as newest } from "./support/machine.ts";

async function kubeadm(version, text, ...args) {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "kubeadm.yaml"), text);
  const program = join((await packages(version)).programs, "kubeadm");
  const words = [
    "--net",
    "env",
    `KUBEADM_INIT_DRYRUN_DIR=${cwd}`,
    program,
    ...args,
    ...(text ? ["--config=kubeadm.yaml"] : []),
  ];
  return { cwd, ...(await start("unshare", words, { cwd }).done) };
}

const clusterWith = (version, { kubernetes, ...spec }) =>
  parseCluster(
    JSON.stringify({
      apiVersion: "keeladm/v1",
      kind: "Cluster",
      metadata: { name: "prod" },
      spec: {
        kubernetes: { version, ...kubernetes },
        pools: [
          {
            name: "control",
            role: "control-plane",
            hosts: [{ address: spec.network?.podCIDRs[0].includes(":") ? "2001:db8::1" : "192.0.2.1", name: "cp" }],
          },
        ],
        ...spec,
      },
    }),
  );
const configOf = (cluster) => render(cluster).nodes[0].files["kubeadm.yaml"];

const samples = { boolean: true, integer: 1, number: 0.5, text: "a", duration: "1m", quantity: "1Mi", any: undefined };
/** With every field that the version should have. */
function sampleOf(shape, minor) {
  if (typeof shape === "string") return samples[shape];
  if (shape.oneOf) return shape.oneOf[0];
  if (shape.listOf) return [sampleOf(shape.listOf, minor)];
  if (shape.mapOf) return { a: sampleOf(shape.mapOf, minor) };
  const known = [...shape.fields].filter(([, { since }]) => since <= minor);
  return Object.fromEntries(known.map(([name, field]) => [name, sampleOf(field.shape, minor)]));
}

const objects = [
  ["ClusterConfiguration", "kubeadm.k8s.io/v1beta4", clusterFields],
  ["KubeletConfiguration", "kubelet.config.k8s.io/v1beta1", kubeletFields],
  ["KubeProxyConfiguration", "kubeproxy.config.k8s.io/v1alpha1", kubeProxyFields],
];

test.each([previousVersion, newest].flatMap((version) => objects.map((object) => [version, ...object])))(
  "kubeadm %s can decode every field that keeladm knows of a %s",
  async (version, kind, apiVersion, shape) => {
    const others = parseAllDocuments(configOf(clusterWith(version, {})))
      .map((document) => document.toJS())
      .filter((other) => other.kind !== kind);
    const complaint = async (more) => {
      const sample = { ...sampleOf(shape, minorOf(version)), apiVersion, kind, ...more };
      const { stderr } = await kubeadm(version, toYaml(sample, ...others), "config", "validate");
      return /unmarshal.*/.exec(stderr)?.[0];
    };
    expect(await complaint({})).toBeUndefined();
    expect(await complaint({ planted: 1 })).toContain("planted");
  },
);

test("keeladm knows every field that kubeadm prints", async () => {
  const words = ["config", "print", "init-defaults", "--component-configs=KubeletConfiguration,KubeProxyConfiguration"];
  const printed = parseAllDocuments((await kubeadm(newest, "", ...words)).stdout).map((document) => document.toJS());
  const [
    { kubernetesVersion: _version, networking: _ranges, ...clusterConfiguration },
    configuration,
    kubeProxyConfiguration,
  ] = objects.map(([kind]) => printed.find((each) => each.kind === kind));
  expect(Object.keys(configuration).length).toBeGreaterThan(20);
  const cluster = clusterWith(newest, {
    kubelet: { configuration },
    kubeadm: { clusterConfiguration, kubeProxyConfiguration },
  });
  expect(checkForKeeladm(cluster)).toEqual([]);
});

async function podsOf(version, cluster) {
  const pods = {};
  for (const phase of ["control-plane all", "etcd local"]) {
    const { cwd, status, stderr } = await kubeadm(
      version,
      configOf(cluster),
      "init",
      "phase",
      ...phase.split(" "),
      "--dry-run",
    );
    expect([status, stderr]).toEqual([0, expect.anything()]);
    for (const path of readdirSync(cwd, { recursive: true }).filter((each) => /(kube-[\w-]+|etcd)\.yaml$/.test(each))) {
      const pod = parse(readFileSync(join(cwd, path), "utf8"));
      pods[pod.metadata.name] = pod;
    }
  }
  return pods;
}

test.each([previousVersion, newest])(
  "no flag that kubeadm %s sets by itself is refused with that value",
  async (version) => {
    const pods = await podsOf(version, clusterWith(version, {}));
    const names = {
      apiServer: "kube-apiserver",
      controllerManager: "kube-controller-manager",
      scheduler: "kube-scheduler",
      etcd: "etcd",
    };
    const sections = Object.entries(names).map(([section, name]) => [
      section,
      { extraArgs: Object.fromEntries(flagsOf(pods[name])) },
    ]);
    const refused = checkForKeeladm(clusterWith(version, { kubernetes: Object.fromEntries(sections) }));
    // These two are keeladm's to set, whatever their values.
    expect(refused.map(({ path }) => path.at(-1))).toEqual(["data-dir", "initial-cluster"]);
  },
);

test.each([
  ["10.8.0.0/25", 27, "node-cidr-mask-size-ipv4"],
  ["fd00:8::/80", 96, "node-cidr-mask-size-ipv6"],
])("kubeadm takes %s with a node-cidr-mask-size of %i", async (range, mask, flag) => {
  const kubernetes = { controllerManager: { extraArgs: { "node-cidr-mask-size": mask } } };
  const pods = await podsOf(newest, clusterWith(newest, { kubernetes, network: { podCIDRs: [range] } }));
  expect(flagsOf(pods["kube-controller-manager"]).filter(([name]) => name.includes("mask"))).toEqual([
    [flag, `${mask}`],
  ]);
});
