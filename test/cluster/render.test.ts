import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { parseCluster, render } from "../../src/index.ts";
import { inFreshFolder } from "../cli/program.ts";
import { forAnyVersion, smallest, withHosts } from "../spec/files.ts";

const secrets = { token: "T", caCertHashes: ["H"], certificateKey: "K" };
const rendered = (version, file = forAnyVersion) => render(parseCluster(file.replace("1.34.3", version)), { secrets });
const documentsOf = ({ files }) => parseAllDocuments(files["kubeadm.yaml"]).map((document) => document.toJS());
const commandsOf = ({ nodes }) => [0, 1, 3].map((index) => nodes[index]?.command.join(" "));

test.each([
  ["1.14.10", "v1beta1"],
  ["1.15.0", "v1beta2"],
  ["1.21.14", "v1beta2"],
  ["1.22.0", "v1beta3"],
  ["1.30.3", "v1beta3"],
  ["1.31.0", "v1beta4"],
  ["1.100.0", "v1beta4"],
])("%s gets %s, with flags in its form", (version, api) => {
  const documents = rendered(version).nodes.flatMap(documentsOf);
  const kubeadms = documents.map(({ apiVersion }) => apiVersion).filter((name) => name.startsWith("kubeadm"));
  expect(kubeadms).toEqual(Array(6).fill(`kubeadm.k8s.io/${api}`));
  expect(documents[1].scheduler.extraArgs).toEqual(api === "v1beta4" ? [{ name: "v", value: "2" }] : { v: "2" });
});

test("1.14 joins by flags, and later versions by a file", () => {
  expect(commandsOf(rendered("1.14.10"))).toEqual([
    "kubeadm init --config=kubeadm.yaml --experimental-upload-certs -v 0",
    "kubeadm join 192.0.2.11:6443 --token T --discovery-token-ca-cert-hash H --experimental-control-plane --certificate-key K -v 0",
    "kubeadm join 127.0.0.1:7445 --token T --discovery-token-ca-cert-hash H -v 0",
  ]);
  expect(documentsOf(rendered("1.14.10").nodes[1])[0].controlPlane).not.toHaveProperty("certificateKey");
  for (const version of ["1.15.0", "1.16.7", "1.34.3"]) {
    const rendering = rendered(version);
    const join = "kubeadm join --config=kubeadm.yaml -v 0";
    expect(commandsOf(rendering)).toEqual(["kubeadm init --config=kubeadm.yaml --upload-certs -v 0", join, join]);
    expect([1, 3].flatMap((index) => documentsOf(rendering.nodes[index]))).toMatchObject([
      {
        discovery: { bootstrapToken: { apiServerEndpoint: "192.0.2.11:6443", token: "T", caCertHashes: ["H"] } },
        controlPlane: { localAPIEndpoint: { advertiseAddress: "192.0.2.12" }, certificateKey: "K" },
      },
      { discovery: { bootstrapToken: { apiServerEndpoint: "127.0.0.1:7445" } }, nodeRegistration: { name: "db-1" } },
    ]);
  }
});

test.each([
  ["1.14.0", "--config=kubeadm.yaml --experimental-upload-certs", true],
  ["1.15.12", "--config=kubeadm.yaml --upload-certs", true],
  ["1.16.0", "--skip-phases=addon/kube-proxy --config=kubeadm.yaml --upload-certs", false],
])("with Cilium, %s runs init %s", (version, flags, warned) => {
  const rendering = rendered(version, `${smallest}  network: {cni: cilium}`);
  expect(commandsOf(rendering)[0]).toBe(`kubeadm init ${flags} -v 0`);
  expect(rendering.warnings.join().includes("delete its DaemonSet")).toBe(warned);
});

test.each([
  ["1.15.0", ["master"], []],
  ["1.23.0", ["master"], ["shutdown-delay-duration"]],
  ["1.24.0", ["master", "control-plane"], ["shutdown-delay-duration"]],
  ["1.27.0", ["control-plane"], ["shutdown-delay-duration", "shutdown-watch-termination-grace-period"]],
])("%s gets only the taints and API server flags that it knows", (version, roles, flags) => {
  const [init, cluster] = documentsOf(rendered(version).nodes[0]);
  expect(init.nodeRegistration.taints.map(({ key }) => key.split("/")[1])).toEqual(roles);
  expect(Object.keys(cluster.apiServer.extraArgs)).toEqual([...flags, "audit-log-maxage"]);
});

test("says what it leaves out, does not know, or cannot write", () => {
  expect(rendered("1.24.0").warnings).toContainEqual(expect.stringContaining("kubelet.configuration of pool metal"));
  expect(rendered("1.25.0").nodes[3]?.files["patches/kubeletconfiguration+merge.json"]).toBe('{"maxPods":200}');
  expect(rendered("1.34.3", withHosts("[a]")).warnings).toEqual([]);
  expect(rendered("1.40.0", withHosts("[a]")).warnings).toEqual([expect.stringContaining("newer than keeladm knows")]);
  expect(() => rendered("1.13.12")).toThrow("1.14 and later");
  expect(() => rendered("1.34.3", withHosts('["a:22", "a:23"]'))).toThrow("several hosts would be rendered as a");
});

const { at, keeladm } = inFreshFolder();

test("render writes a folder for each host, with no real secret", () => {
  expect(keeladm("render -f - --out out", forAnyVersion).status).toBe(0);
  expect(readdirSync(at("out"))).toEqual(["192.0.2.11", "192.0.2.12", "192.0.2.13", "2001:db8::1", "db-1"]);
  const read = (name) => readFileSync(at("out/192.0.2.12", name), "utf8");
  expect(read("command")).toBe("kubeadm join --config=kubeadm.yaml -v 0\n");
  expect(read("kubeadm.yaml")).toContain("000000.0000000000000000");
  expect(read("haproxy.cfg").match(/^ {2}server /gm)).toHaveLength(3);
});
