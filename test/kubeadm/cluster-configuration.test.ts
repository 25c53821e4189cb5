import { expect, test } from "vitest";
import { clusterConfiguration, versionOf } from "../../src/kubeadm/cluster-configuration.ts";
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
  const patch = "{encryptionAlgorithm: null, networking: {dnsDomain: k8s}, apiServer: {extraArgs: []}}";
  const configuration = configurationOf(`${smallest}  kubeadm: {clusterConfiguration: ${patch}}`);
  expect(configuration).not.toHaveProperty("encryptionAlgorithm");
  expect(configuration).toMatchObject({
    networking: { dnsDomain: "k8s", podSubnet: "10.244.0.0/16" },
    apiServer: { extraArgs: [] },
  });
});

test("an adopted cluster gets none of keeladm's choices", () => {
  const configuration = configurationOf(complete);
  expect(configuration).not.toHaveProperty("controlPlaneEndpoint");
  expect(JSON.stringify(configuration)).not.toContain("kube-api-burst");
  expect(configuration).toHaveProperty("apiServer.extraArgs", [{ name: "audit-log-maxage", value: "30" }]);
});
