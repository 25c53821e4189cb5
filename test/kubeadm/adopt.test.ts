import fc from "fast-check";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { checkForKeeladm } from "../../src/kubeadm/checks/settings.ts";
import { clusterConfiguration } from "../../src/kubeadm/cluster-configuration.ts";
import { differences } from "../../src/kubeadm/differences.ts";
import { describeCluster } from "../../src/operations/describe-cluster.ts";
import { parseCluster } from "../../src/spec/load.ts";

const base = {
  apiVersion: "kubeadm.k8s.io/v1beta4",
  kind: "ClusterConfiguration",
  kubernetesVersion: "v1.34.3",
  clusterName: "old",
  networking: { serviceSubnet: "10.96.0.0/12" },
};

const adopt = (configuration, kubeProxyConfig) =>
  describeCluster({
    ssh: {},
    entrance: { address: "192.0.2.1", own: [] },
    caCertHash: `sha256:${"ab".repeat(32)}`,
    configuration,
    nodes: [{ name: "cp", address: "192.0.2.1", controlPlane: true, version: "1.34.3", labels: {}, taints: [] }],
    kubeProxyConfig,
    daemonSets: [],
    apiServerManifest: "",
  });
const errorsOf = (cluster) => checkForKeeladm(cluster).filter(({ warns }) => !warns);

test("the file that adopt writes gives the cluster's own configuration, and is not refused", () => {
  const flag = fc.record({
    name: fc.constantFrom("a", "b", "log_dir", "audit-log-path"),
    value: fc.constantFrom("", "1", "/x", "a,b"),
  });
  const extraArgs = fc.array(flag, { maxLength: 4 });
  const extraVolumes = fc.subarray(
    ["own", "keeladm-audit"].map((name) => ({ name, hostPath: "/h", mountPath: `/${name}` })),
  );
  const some = (fields) => fc.record(fields, { requiredKeys: [] });
  const configurations = some({
    apiServer: some({ extraArgs, extraVolumes, certSANs: fc.subarray(["API.example", "2001:DB8::1", "192.0.2.9"]) }),
    scheduler: some({ extraArgs, extraVolumes }),
    etcd: some({ local: some({ extraArgs }) }),
    controlPlaneEndpoint: fc.constantFrom("lb.example:6443", "lb.example", "[2001:db8::2]:443", "127.0.0.1:7445"),
    imageRepository: fc.constant("mirror.example/k8s"),
    networking: fc.constant({ ...base.networking, podSubnet: "10.32.0.0/16" }),
  });
  fc.assert(
    fc.property(configurations, fc.constantFrom(undefined, "mode: ipvs"), (more, proxy) => {
      const real = { ...base, ...more };
      const cluster = parseCluster(adopt(real, proxy).file);
      expect(differences(real, clusterConfiguration(cluster, undefined))).toEqual([]);
      expect(errorsOf(cluster)).toEqual([]);
    }),
    { seed: 1, numRuns: 300 },
  );
});

const issuers = ["https://a", "https://b"].map((value) => ({ name: "service-account-issuer", value }));

test("a repeated flag becomes a list, and needs no patch", () => {
  const { spec } = parse(adopt({ ...base, apiServer: { extraArgs: issuers } }, "{}").file);
  expect(spec.kubernetes.apiServer.extraArgs).toEqual({ "service-account-issuer": ["https://a", "https://b"] });
  expect(spec.kubeadm.clusterConfiguration).not.toHaveProperty("apiServer");
});

test("a file that has its last value as a flag, and the whole list in its patch, means the same", () => {
  const real = { ...base, apiServer: { extraArgs: [...issuers, { name: "v", value: "2" }] } };
  const file = parse(adopt(real, "{}").file);
  file.spec.kubernetes.apiServer.extraArgs["service-account-issuer"] = "https://b";
  file.spec.kubeadm.clusterConfiguration.apiServer = real.apiServer;
  const cluster = parseCluster(JSON.stringify(file));
  expect([differences(real, clusterConfiguration(cluster, undefined)), errorsOf(cluster)]).toEqual([[], []]);
});

test("adopt names a flag with which keeladm cannot run the cluster", () => {
  const { notExpressed } = adopt(
    { ...base, apiServer: { extraArgs: [{ name: "anonymous-auth", value: "false" }] } },
    "{}",
  );
  expect(notExpressed).toContainEqual(expect.stringMatching(/^This must change .* anonymous-auth/));
});
