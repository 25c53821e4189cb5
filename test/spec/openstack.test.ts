import { expect, test } from "vitest";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { cloudAddons } from "../../src/resources/addons/workloads/cloud-charts.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { cloudFile } from "./files.ts";

const octavia = { api: { loadBalancer: { octavia: {} } } };
const keepalived = (address) => ({ api: { loadBalancer: { keepalived: { addresses: [address] } } } });
const network = (settings) => ({ openstack: { network: settings } });
const servers = [{ name: "control", role: "control-plane", hosts: ["192.0.2.1"] }];
const cloudWorkers = { name: "worker", role: "worker", openstack: { count: 1, flavor: "f", image: "i" } };

test("pools that name no network get one, and a single zone is a list of one", () => {
  const { openstack, pools } = parseCluster(cloudFile({}, { availabilityZone: "a" }));
  expect(openstack.network).toEqual({ cidr: "192.168.40.0/21", dnsServers: [] });
  expect(pools[0].openstack.availabilityZones).toEqual(["a"]);
  expect(parseCluster(cloudFile({}, { network: "private" })).openstack.network).toBeUndefined();
});

test("the cloud controller makes the cloud provider external", () => {
  const { kubernetes, pools } = parseCluster(cloudFile({ openstack: { cloudController: true } }));
  for (const { extraArgs } of [kubernetes.controllerManager, pools[1].kubelet])
    expect(extraArgs).toEqual({ "cloud-provider": "external" });
  const off = parseCluster(cloudFile({ openstack: { cloudController: false, cinder: true } }));
  expect(off.kubernetes.cloudProvider).toBeUndefined();
});

test.each([
  ["1.32.3", ["2.32.0", "2.32.2"]],
  ["1.34.3", ["2.34.2", "2.34.3"]],
  ["1.37.0", ["2.36.0", "2.36.0"]],
])("Kubernetes %s gets the charts %j, after the network plugin and before the rest", async (version, versions) => {
  const spec = { kubernetes: { version }, network: { cni: "flannel" }, metrics: true };
  const addons = await readAddons(
    parseCluster(cloudFile({ ...spec, openstack: { cloudController: true, cinder: true } })),
  );
  expect(addons.map(({ name }) => name.split("-").at(-1))).toEqual(["flannel", "manager", "csi", "server"]);
  expect(addons.slice(1, 3).map(({ helm }) => helm.version)).toEqual(versions);
});

test("Cinder's driver has its settings where the chart 2.32 looks for them, and where later ones do", async () => {
  const [{ helm }] = await cloudAddons(parseCluster(cloudFile({ openstack: { cinder: true } })));
  const mounts = helm.values.csi.plugin.volumeMounts;
  expect(mounts.map(({ mountPath }) => mountPath)).toEqual(["/etc/config", "/etc/kubernetes"]);
});

test.each([
  [[{}, {}, { network: "private" }], "name a network in every openstack pool, or in none"],
  [[network({}), { network: "private" }], "has keeladm make the network; keep one"],
  [[network({ cidr: "fd00::/64" })], "only IPv4 networks"],
  [[{ network: { podCIDRs: ["10.244.0.0/16", "fd00:10:244::/56"] } }], "only IPv4 networks"],
  [[network({ cidr: "10.0.0.0/8" })], "overlaps the cluster's own range 10.244.0.0/16"],
  [[{ network: { podCIDRs: ["192.168.0.0/16"] } }], "192.168.40.0/21 overlaps"],
  [[network({ cidr: "192.168.0.0/28" }), {}, { count: 6 }], "too small for 7 servers"],
  [[network({ dnsServers: ["dns.example.com"] })], "dns.example.com"],
  [[keepalived("192.168.40.1")], "not a free address"],
  [[keepalived("192.0.2.1")], "not a free address"],
  [[{}, { availabilityZone: "a", availabilityZones: ["b"] }], "keep availabilityZones alone"],
  [[{ api: { loadBalancer: {} } }], "exactly one of keepalived and octavia"],
  [[{ ...octavia, pools: servers }], "octavia needs control planes that are all in openstack pools"],
  [[{ openstack: { cinder: true }, pools: servers }], "no pool has its machines from openstack"],
  [[{ openstack: { cloudController: true }, pools: [...servers, cloudWorkers] }], "pool control is not"],
  [[{ openstack: { cinder: true }, addons: [{ name: "openstack-cinder-csi", manifests: "x" }] }], "keep one of them"],
  [[{ openstack: { cloudConfig: { Global: { password: "hunter2" } } } }], /^(?![^]*hunter2)[^]*holds no secret/],
  [[{ openstack: { cloudConfig: { Global: { region: "a\n[x]" } } } }], "one line"],
  [[{ openstack: { cloudConfig: { "Global]": { region: "a" } } } }], "not a name in cloud.conf"],
])("%j is refused", (parts, message) => {
  expect(() => parseCluster(cloudFile(...parts))).toThrow(message);
});
