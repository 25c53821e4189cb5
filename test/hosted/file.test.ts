import { expect, test } from "vitest";
import { parseCluster } from "../../src/index.ts";
import { checkForKeeladm } from "../../src/kubeadm/checks/settings.ts";
import { refuse } from "../../src/spec/reading/source.ts";
import { hostedOf } from "../../src/spec/resolve.ts";
import { smallest } from "../spec/files.ts";
import { hostedFile } from "./states.ts";

const parse = (file) => parseCluster(hostedFile(file));
const withFlag = (name, value) => ({ kubernetes: { apiServer: { extraArgs: { [name]: value } } } });

test("a hosted pool has three replicas in a namespace of the cluster's name, and is exposed where it runs", () => {
  const cluster = parse({ hosted: { context: "edge" } });
  expect(hostedOf(cluster)).toMatchObject({ replicas: 3, namespace: "team", volumeSizeGiB: 10 });
  expect(cluster.api.expose).toMatchObject({ kubeconfig: "./edge", context: "edge", namespace: "team" });
  expect(cluster.api.endpoint).toEqual({ host: "team.example.com", port: 443 });
  expect(hostedOf(parse({ expose: { namespace: "shared" } })).namespace).toBe("shared");
});

test.each([
  [{ pool: { role: "worker" } }, "only control planes can be hosted"],
  [{ morePools: [{ name: "more", role: "control-plane", hosts: ["192.0.2.1"] }] }, "must be the only control plane"],
  [{ pool: { hosts: ["192.0.2.1"] } }, "exactly one source"],
  [{ name: "1team" }, "must start with a letter"],
  [{ pool: { labels: { a: "b" } } }, "labels is for nodes"],
  [{ spec: { api: {} } }, "add spec.api.expose"],
  [{ expose: { kubeconfig: "./other" } }, "leave kubeconfig out here"],
  [{ hosted: { namespace: "one" }, expose: { namespace: "other" } }, "leave namespace out here"],
  [{ hosted: { replicas: 8 } }, "at most 7 replicas"],
  [{ hosted: { storageClass: "Fast SSD" } }, "is not a StorageClass's name"],
  [{ spec: withFlag("etcd-servers", "https://elsewhere") }, "--etcd-servers is keeladm's to set"],
  [{ spec: withFlag("oidc-ca-file", "/etc/oidc/ca.crt") }, "/etc/oidc/ca.crt"],
])("%j is refused", (file, message) => {
  expect(() => refuse(parse(file), checkForKeeladm(parse(file)))).toThrow(message);
});

test("a cluster on hosts must still say where it is exposed", () => {
  const file = `${smallest}  api: {expose: {via: gateway-api, gateway: edge/main, hosts: [a.example.com]}}\n`;
  expect(() => parseCluster(file)).toThrow(/needs kubeconfig[^]*needs namespace/);
});
