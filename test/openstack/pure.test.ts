import fc from "fast-check";
import { expect, test } from "vitest";
import { cloudConfigFiles, servicesOpening } from "../../src/providers/openstack/credential.ts";
import { layoutOf } from "../../src/providers/openstack/layout.ts";
import { allocationPools } from "../../src/providers/openstack/network.ts";
import { providerIds } from "../../src/resources/membership/provider-ids.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { cloudFile } from "../spec/files.ts";

const seeded = { seed: 18, numRuns: 300 };
const kinds = ["servers", "ports", "floatingIps", "securityGroups", "networks", "subnets", "routers", "openings"];
const nothing = Object.fromEntries(kinds.map((kind) => [kind, []]));
const network = { id: "n", name: "private", subnets: ["s"] };
const all = { networks: [network], subnets: [{ id: "s", network_id: "n", cidr: "10.50.0.0/24" }] };

test("Neutron may give out every address but the router's and the virtual IPs", () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.integer({ min: 2, max: 254 }), { maxLength: 8 }), (taken) => {
      const numberOf = (address) => Number(address.replace("192.168.0.", ""));
      const pools = allocationPools(
        "192.168.0.0/24",
        taken.map((number) => `192.168.0.${number}`),
      );
      const numbers = Array.from({ length: 256 }, (_, number) => number);
      const given = pools.flatMap(({ start, end }) => numbers.slice(numberOf(start), numberOf(end) + 1));
      expect(given).toEqual(numbers.slice(2, 255).filter((number) => !taken.includes(number)));
    }),
    seeded,
  );
});

test("whatever a killed run has left, no server that serves is given up unless another holds its place", () => {
  const cluster = parseCluster(cloudFile({}, { availabilityZones: ["a", "b"] }));
  const state = fc.constantFrom("none", "port", "untouched", "ERROR", "SHUTOFF", "ACTIVE", "retired");
  fc.assert(
    fc.property(fc.array(fc.tuple(state, fc.boolean()), { maxLength: 4 }), (generations) => {
      const machines = generations.flatMap(([status, hasDrifted], index) => {
        const name = `prod-worker-1${index > 0 ? `v${index + 1}` : ""}`;
        const mark = { untouched: "keeladm-injected-host-key", retired: "keeladm-replaced" }[status];
        const made = { name, status, tag: { part: name, pool: "worker" }, metadata: { [mark]: "x" } };
        return status === "none" ? [] : { ...made, hasDrifted: hasDrifted && status !== "port" };
      });
      const found = { ...nothing, ports: machines, servers: machines.filter(({ status }) => status !== "port") };
      const drifts = new Map(machines.map(({ name, hasDrifted }) => [name, hasDrifted ? { values: [] } : undefined]));
      const { wanted, surplus } = layoutOf(cluster, found, drifts);
      const [holder, successor, third] = wanted.filter(({ pool }) => pool.name === "worker");
      const oldest = machines.find(({ status }) => ["ACTIVE", "SHUTOFF"].includes(status));
      expect([holder.name, holder.successor, third]).toEqual([oldest?.name ?? holder.name, successor?.name, undefined]);
      const named = [holder, successor, holder.next, ...surplus].flatMap((each) => each?.name ?? []);
      expect(new Set(named).size).toBe(named.length);
      expect(named).toEqual(expect.arrayContaining(machines.map(({ name }) => name)));
      const retired = machines.flatMap(({ name, status }) => (status === "retired" ? { name, replaced: true } : []));
      expect(surplus).toEqual(expect.arrayContaining(retired.map((each) => expect.objectContaining(each))));
    }),
    seeded,
  );
});

test("a new server takes the emptiest zone, and those that run stay in theirs", () => {
  const cluster = parseCluster(cloudFile({}, { availabilityZones: ["a", "b", "c"] }, { count: 5 }));
  const servers = [1, 2].map((number) => ({
    status: "ACTIVE",
    metadata: {},
    tag: { part: `prod-worker-${number}`, pool: "worker" },
    "OS-EXT-AZ:availability_zone": "a",
  }));
  const { wanted } = layoutOf(cluster, { ...nothing, servers }, new Map());
  expect(wanted.slice(1).map(({ zone }) => zone)).toEqual(["a", "a", "b", "c", "b"]);
});

test("cloud.conf has the cloud's CA and region, keeps text as text, and takes the file's settings last", () => {
  const cloudConfig = { loadbalancer: { "Create-Monitor": false, "flavor-id": 'a"b\\c ;#' } };
  const spec = {
    openstack: { cloudController: true, cloudConfig },
    api: { loadBalancer: { octavia: { provider: "ovn" } } },
  };
  const values = { auth_url: "https://id.example.com", region_name: "one", cacert: "a CA", password: "hunter2" };
  const cluster = parseCluster(cloudFile(spec, { network: "private" }));
  expect(cloudConfigFiles({ values }, cluster, { ...nothing, all }, { id: "i", secret: "s" })).toEqual({
    "ca.crt": "a CA",
    "cloud.conf": String.raw`[global]
auth-url = "https://id.example.com/v3"
application-credential-id = "i"
application-credential-secret = "s"
region = "one"
os-endpoint-type = "public"
ca-file = "/etc/config/ca.crt"
[loadbalancer]
lb-provider = "ovn"
lb-method = "SOURCE_IP_PORT"
create-monitor = "false"
flavor-id = "a\"b\\c ;#"
`,
  });
});

const nodePortFlag = "service-node-port-range";

test.each([
  { kubernetes: { version: "1.34.3", apiServer: { extraArgs: { [nodePortFlag]: "20000-22767" } } } },
  { kubernetes: { version: "1.34.3", apiServer: { extraArgs: { [nodePortFlag]: "20000+2767" } } } },
  { kubeadm: { clusterConfiguration: { apiServer: { extraArgs: [{ name: nodePortFlag, value: "20000-22767" }] } } } },
])("balancers reach the node ports that the API server gives out with %j", (spec) => {
  const { rules } = servicesOpening(parseCluster(cloudFile(spec, { network: "private" })), { all });
  expect(rules).toMatchObject(Array(2).fill({ port_range_min: 20_000, port_range_max: 22_767 }));
});

test.each([
  ["openstack:///old", 1],
  ["openstack:///new", 0],
  ["openstack://RegionOne/new", 0],
  ["other://old", 0],
  [undefined, 0],
])("a Node with the provider ID %s is made anew %i times", (providerID, count) => {
  const node = { name: "a", membership: "member", kube: { providerID }, machine: { providerID: "openstack:///new" } };
  expect(providerIds.diff({ listed: [node], cluster: { openstack: {} } }).changes).toHaveLength(count);
});
