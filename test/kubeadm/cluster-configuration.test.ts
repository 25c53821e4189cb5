import { expect, test } from "vitest";
import { clusterConfiguration, versionOf } from "../../src/kubeadm/cluster-configuration.ts";
import { configuredFlags } from "../../src/kubeadm/control-plane-files.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { complete, smallest, withKubernetes } from "../spec/files.ts";

const configurationOf = (text: string) => clusterConfiguration(parseCluster(text), undefined);

test("nodes reach the API through their own balancer", () => {
  expect(configurationOf(smallest)).toMatchObject({
    apiVersion: "kubeadm.k8s.io/v1beta4",
    kubernetesVersion: "v1.34.3",
    clusterName: "prod",
    controlPlaneEndpoint: "127.0.0.1:7445",
    networking: { podSubnet: "10.244.0.0/16", serviceSubnet: "10.96.0.0/16" },
    proxy: { disabled: false },
    controllerManager: { extraArgs: [{ name: "kube-api-burst", value: "150" }] },
  });
  expect(versionOf(configurationOf(smallest))).toBe("1.34.3");
});

test("the endpoint is in the certificate, once and with no brackets", () => {
  const text = `${smallest}  api: {endpoint: "[2001:db8::1]:443", extraSANs: ["2001:db8::1", a.example]}`;
  expect(configurationOf(text)).toHaveProperty("apiServer.certSANs", ["2001:db8::1", "a.example"]);
});

test("the user's flag replaces keeladm's", () => {
  const text = withKubernetes("apiServer: {extraArgs: {shutdown-delay-duration: 9s}}");
  expect(configurationOf(text)).toHaveProperty("apiServer.extraArgs", [
    { name: "shutdown-delay-duration", value: "9s" },
    { name: "shutdown-watch-termination-grace-period", value: "1s" },
  ]);
});

test("the escape hatch is a merge patch", () => {
  const patch = "{encryptionAlgorithm: null, networking: {dnsDomain: k8s}, apiServer: {extraArgs: null}}";
  const configuration = configurationOf(`${smallest}  kubeadm: {clusterConfiguration: ${patch}}`);
  expect(configuration).not.toHaveProperty("encryptionAlgorithm");
  expect(configuration).toMatchObject({
    networking: { dnsDomain: "k8s", podSubnet: "10.244.0.0/16" },
  });
  expect(configuration).not.toHaveProperty("apiServer.extraArgs");
});

const flagsOf = (text, component) => configuredFlags(configurationOf(text), [component]).map((flag) => flag.join("="));

test("a patch's flags are merged by name with keeladm's and the file's, and null removes one", () => {
  const patch = `{apiServer: {extraArgs: [{name: a, value: "1"}, {name: a, value: "2"}, {name: shutdown-delay-duration, value: 9s},
    {name: shutdown-watch-termination-grace-period, value: null}]}, etcd: {local: {extraArgs: [{name: c, value: "4"}]}}}`;
  const text = `${withKubernetes("encryptSecrets: true, apiServer: {extraArgs: {b: 3}}, etcd: {extraArgs: {d: 5}}")}  kubeadm: {clusterConfiguration: ${patch}}`;
  expect(flagsOf(text, "kube-apiserver")).toEqual([
    "encryption-provider-config=/etc/kubernetes/pki/keeladm-encryption.yaml",
    "b=3",
    "a=1",
    "a=2",
    "shutdown-delay-duration=9s",
  ]);
  expect(flagsOf(text, "etcd")).toEqual(["d=5", "c=4"]);
});

test("so are its volumes, and a list that repeats the file's keeps its own order", () => {
  const volume = (name) => ({ name, hostPath: `/${name}`, mountPath: `/${name}` });
  const merged = (...names) => {
    const own = withKubernetes(`scheduler: {extraVolumes: ${JSON.stringify([volume("a")])}}`);
    const patch = JSON.stringify({ scheduler: { extraVolumes: names.map(volume) } });
    return configurationOf(`${own}  kubeadm: {clusterConfiguration: ${patch}}`).scheduler.extraVolumes;
  };
  expect(merged("b")).toEqual(["a", "b"].map(volume));
  expect(merged("b", "a")).toEqual(["b", "a"].map(volume));
});

test("a list is a repeated flag", () => {
  expect(flagsOf(withKubernetes("scheduler: {extraArgs: {a: [x, 1.0], b: [y]}}"), "kube-scheduler")).toEqual([
    "a=x",
    "a=1.0",
    "b=y",
  ]);
});

test.each([
  ["10.8.0.0/25", 27, "node-cidr-mask-size-ipv4=27"],
  ["fd00:8::/80", 96, "node-cidr-mask-size-ipv6=96"],
  ["fd00:8::/40", 56, "node-cidr-mask-size-ipv6=56"],
  ["10.8.0.0/16", 26, "node-cidr-mask-size=26"],
])("for %s, a node's mask of %i is passed as %s", (range, mask, flag) => {
  const network = `  network: {podCIDRs: ["${range}"]}\n`;
  const patch = `{controllerManager: {extraArgs: [{name: node-cidr-mask-size, value: "${mask}"}]}}`;
  for (const text of [
    withKubernetes(`controllerManager: {extraArgs: {node-cidr-mask-size: ${mask}}}`) + network,
    `${smallest}${network}  kubeadm: {clusterConfiguration: ${patch}}`,
  ])
    expect(flagsOf(text, "kube-controller-manager")).toEqual(["kube-api-burst=150", flag]);
});

test("an adopted cluster gets none of keeladm's choices", () => {
  const configuration = configurationOf(complete);
  expect(configuration).not.toHaveProperty("controlPlaneEndpoint");
  expect(JSON.stringify(configuration)).not.toContain("kube-api-burst");
  expect(configuration).toHaveProperty("apiServer.extraArgs", [{ name: "audit-log-maxage", value: "30" }]);
});
