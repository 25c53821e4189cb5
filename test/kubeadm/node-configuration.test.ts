import fc from "fast-check";
import { expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { clusterConfiguration } from "../../src/kubeadm/cluster-configuration.ts";
import { replaceKubeletFlags } from "../../src/kubeadm/kubelet-flags.ts";
import {
  addedFlagsPatch,
  foundingFlags,
  initConfiguration,
  joinConfiguration,
  kubeletPatch,
  toYaml,
  type NodeRegistration,
} from "../../src/kubeadm/node-configuration.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { smallest, withKubernetes } from "../spec/files.ts";

const node: NodeRegistration = {
  name: "007",
  role: "control-plane",
  address: "192.0.2.11",
  taints: [],
  kubelet: { extraArgs: {}, configuration: {} },
  localHost: false,
  patchesFolder: "/patches",
};

/** As Kubernetes reads it. */
const read = (text: string) => parseAllDocuments(text, { version: "1.1" }).map((document) => document.toJS());

function initDocuments(text: string, registration = node) {
  const cluster = parseCluster(text);
  return read(initConfiguration(cluster, clusterConfiguration(cluster, undefined), registration, "1s"));
}

test.each(["on", "n", "1_000", "0755", "1:30", "1e3", "null", "", "a: b # c", "a\n---\nb\n", " a "])(
  "the flag value %j reaches kubeadm as text",
  (value) => {
    const [, configuration] = initDocuments(withKubernetes(`scheduler: {extraArgs: {a: ${JSON.stringify(value)}}}`));
    expect(configuration.scheduler.extraArgs).toEqual([{ name: "a", value }]);
  },
);

test("any text survives toYaml", () => {
  fc.assert(
    fc.property(fc.string(), fc.string({ unit: "grapheme" }), (a, b) => {
      expect(read(toYaml({ a }, { b }))).toEqual([{ a }, { b }]);
    }),
    { seed: 1 },
  );
});

test("no taints are an empty list, since kubeadm adds its own to a missing one", () => {
  expect(initDocuments(smallest)[0]).toMatchObject({
    kind: "InitConfiguration",
    nodeRegistration: {
      name: "007",
      taints: [],
      kubeletExtraArgs: [
        { name: "hostname-override", value: "007" },
        { name: "node-ip", value: "192.0.2.11" },
      ],
    },
    localAPIEndpoint: { advertiseAddress: "192.0.2.11", bindPort: 6443 },
  });
});

test("only a local host leaves swap and the connection table alone", () => {
  const settings = (localHost: boolean) => {
    const [, , kubelet, proxy] = initDocuments(smallest, { ...node, localHost });
    return [kubelet.failSwapOn, proxy.conntrack];
  };
  expect(settings(true)).toEqual([false, { maxPerCore: 0 }]);
  expect(settings(false)).toEqual([undefined, undefined]);
});

test("virtual machines get a server's kubelet, and a kube-proxy that also runs in a container", () => {
  const file = parse(smallest);
  file.spec.pools = [{ name: "control", role: "control-plane", local: { count: 1, vm: true } }];
  const [, , kubelet, proxy] = initDocuments(toYaml(file));
  expect([kubelet.failSwapOn, proxy.conntrack]).toEqual([undefined, { maxPerCore: 0 }]);
});

test("only a control plane joins as one", () => {
  const [controlPlane] = read(joinConfiguration("1.34.3", node, { file: "/discovery" }));
  const [worker] = read(joinConfiguration("1.34.3", { ...node, role: "worker" }, { file: "/discovery" }));
  expect(controlPlane.controlPlane.localAPIEndpoint.advertiseAddress).toBe("192.0.2.11");
  expect(worker.discovery).toEqual({ file: { kubeConfigPath: "/discovery" } });
  expect(worker).not.toHaveProperty("controlPlane");
});

test("etcd's founders are appended to its command, with brackets for IPv6", () => {
  const founders = [
    { name: "a", address: "192.0.2.1" },
    { name: "b", address: "2001:db8::1" },
  ];
  expect(JSON.parse(addedFlagsPatch(foundingFlags(founders, "uid")))).toEqual(
    ["--initial-cluster=a=https://192.0.2.1:2380,b=https://[2001:db8::1]:2380", "--initial-cluster-token=uid"].map(
      (value) => ({ op: "add", path: "/spec/containers/0/command/-", value }),
    ),
  );
});

test("the pool's kubelet flags are swapped, and kubeadm's are kept", () => {
  const file = 'KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1 --v=2 --old=x --vmodule=a=1"\n';
  const replace = (text: string) => replaceKubeletFlags(text, { v: "2", old: "x" }, { v: "4" }, "1.34.3");
  expect(replace(file)).toBe('KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1 --vmodule=a=1 --v=4"\n');
  expect(replace(replace(file))).toBe(replace(file));
  expect(replace("")).toBe('KUBELET_KUBEADM_ARGS="--v=4"\n');
});

test.each([
  ['KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1 --pod-infra-container-image=registry.k8s.io/pause:3.10.1"\n'],
  ["# By hand\r\nKUBELET_KUBEADM_ARGS='--pod-infra-container-image pause:3 --node-ip=192.0.2.1'\r\n"],
  ["KUBELET_KUBEADM_ARGS=--node-ip=192.0.2.1 --pod_infra_container_image=pause:3"],
])("a flag is dropped from %j by the version that has removed it, and no other", (file) => {
  expect(replaceKubeletFlags(file, {}, {}, "1.35.0")).toBe('KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.1"\n');
  expect(replaceKubeletFlags(file, {}, {}, "1.34.3")).toMatch(/pod.infra.container.image.\S*pause:3/);
});

test.each([
  ["1.35.0", { configuration: { failCgroupV1: false } }, ["SystemVerification"]],
  ["1.35.0", { extraArgs: { "fail-cgroupv1": "false" } }, ["SystemVerification"]],
  ["1.35.0", {}, undefined],
  ["1.34.3", { configuration: { failCgroupV1: false } }, undefined],
])("kubeadm %s, for a kubelet with %j, ignores the checks %j", (version, settings, ignored) => {
  const kubelet = { extraArgs: {}, configuration: {}, ...settings };
  const text = joinConfiguration(version, { ...node, localHost: false, kubelet }, { file: "discovery.conf" });
  expect(parse(text).nodeRegistration.ignorePreflightErrors).toEqual(ignored);
});

test("a local host's kubelet takes the machine's cgroups, and a server's is not told to", () => {
  const patches = [true, false].map((localHost) =>
    kubeletPatch({ kubelet: { extraArgs: {}, configuration: {} }, localHost }),
  );
  expect(patches).toEqual([expect.objectContaining({ failCgroupV1: false }), {}]);
});

test.each([
  [{ lacksResolved: true }, {}, "/etc/resolv.conf"],
  [{ localHost: true }, {}, "/etc/resolv.conf"],
  [{ lacksResolved: true }, { resolvConf: "/etc/pods.conf" }, "/etc/pods.conf"],
  [{ lacksResolved: false }, {}, undefined],
])(
  "a node with %j and the settings %j gets the resolvConf %s, whatever the founder had",
  (traits, configuration, path) => {
    expect(kubeletPatch({ localHost: false, ...traits, kubelet: { extraArgs: {}, configuration } }).resolvConf).toBe(
      path,
    );
  },
);
