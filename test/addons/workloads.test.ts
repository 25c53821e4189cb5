import fc from "fast-check";
import { stringify } from "yaml";
import { expect, test } from "vitest";
import { imagesIn } from "../../src/resources/addons/images.ts";
import { readAddons } from "../../src/resources/addons/wanted.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { inFreshFolder } from "../cli/program.ts";
import { olderCluster, plan, runningCluster } from "../model/runs.ts";
import { World } from "../model/world.ts";
import { errorsIn, smallest, withKubernetes } from "../spec/files.ts";

const { at, put } = inFreshFolder();
const balancer = (addresses, more = "") =>
  `  network: {loadBalancer: {addresses: ${JSON.stringify(addresses)}}${more}}\n`;
const all = (network = "") => `${balancer(["192.0.2.200/29"], network)}  storage: {local: true}\n  metrics: true\n`;
const worker = "  - {name: work, role: worker, hosts: [192.0.2.21]}\n";
const dualStack = ', podCIDRs: [10.244.0.0/16, "fd00:10:244::/56"]';

async function addonsOf(text) {
  const addons = await readAddons(parseCluster(text, { directory: at() }));
  return Object.fromEntries(addons.map((addon) => [addon.name, addon]));
}

test("they come after the network plugin and before the file's own add-ons, and a pool after its definitions", async () => {
  const own = '  addons: [{name: site, helm: {chart: "oci://r.example/c", version: 1.0.0}}]';
  expect(Object.keys(await addonsOf(smallest + all(", cni: flannel") + own))).toEqual([
    "flannel",
    "metallb",
    "metallb-addresses",
    "local-path-provisioner",
    "metrics-server",
    "site",
  ]);
  expect(await addonsOf(`${smallest}  metrics: {enabled: false}\n  storage: {local: false}`)).toEqual({});
});

test("none is waited for where a later add-on is what lets pods start", async () => {
  const awaited = async (text) =>
    Object.values(await addonsOf(text)).flatMap(({ name, helm }) => (helm?.wait ? name : []));
  expect(await awaited(smallest + all())).toEqual(["local-path-provisioner", "metrics-server"]);
  expect(await awaited(smallest + all(", cni: none"))).toEqual([]);
  expect(await awaited(withKubernetes("cloudProvider: external") + all())).toEqual([]);
});

test("metrics has its certificate checked, and skips no check of its own", async () => {
  const { helm } = (await addonsOf(`${smallest}  metrics: {enabled: true}`))["metrics-server"];
  expect(helm.values).toMatchObject({ tls: { type: "helm" }, apiService: { insecureSkipTLSVerify: false } });
  expect(JSON.stringify(helm.values)).not.toContain("insecure-tls");
});

test("a chart, a version, files and values take the place of keeladm's", async () => {
  put("v.yaml", "storageClass: {reclaimPolicy: Retain, name: a}\ntolerations: null");
  const local =
    '{path: /srv/v/, chart: "oci://r.example/c", version: 0.0.36, valuesFiles: [v.yaml], values: {storageClass: {name: b}}}';
  expect((await addonsOf(`${smallest}  storage: {local: ${local}}`))["local-path-provisioner"].helm).toMatchObject({
    chart: "oci://r.example/c",
    version: "0.0.36",
    values: {
      storageClass: { defaultClass: true, reclaimPolicy: "Retain", name: "b" },
      nodePathMap: [{ paths: ["/srv/v"] }],
      tolerations: null,
    },
  });
  expect(
    (await addonsOf(`${smallest}  metrics: {chart: "oci://r.example/m"}`))["metrics-server"].helm.repo,
  ).toBeUndefined();
});

test.each([
  ["no workers", smallest, true],
  ["workers", smallest + worker, false],
  ["workers and pods of their own", `${smallest}    schedulable: true\n${worker}`, true],
  ["no workers, and a taint", `${smallest}    schedulable: false\n`, true],
])("whether control planes with %s announce addresses", async (_, file, announce) => {
  expect((await addonsOf(file + all())).metallb.helm.values.speaker.ignoreExcludeLB).toBe(announce);
});

test("addresses are given to MetalLB in its own forms, and a change to them leaves its chart alone", async () => {
  const typed = [
    "192.0.2.200 – 192.0.2.220",
    "192.0.2.230",
    "192.0.2.240/28",
    "2001:DB8::0:1-2001:db8::9",
    "2001:db8:1::7",
  ];
  const [before, after] = [await addonsOf(smallest + all()), await addonsOf(smallest + balancer(typed, dualStack))];
  expect(after["metallb-addresses"].objects.map(({ spec }) => spec)).toEqual([
    {
      addresses: [
        "192.0.2.200-192.0.2.220",
        "192.0.2.230/32",
        "192.0.2.240/28",
        "2001:db8::1-2001:db8::9",
        "2001:db8:1::7/128",
      ],
      avoidBuggyIPs: true,
    },
    { ipAddressPools: ["keeladm"] },
  ]);
  expect(after.metallb.digest).toBe(before.metallb.digest);
  expect(after["metallb-addresses"].digest).not.toBe(before["metallb-addresses"].digest);
});

test.each([
  [balancer(["192.0.2.200-220"]), "write both ends in full"],
  [balancer(["192.0.2.200-2001:db8::1"]), "is not a range"],
  [balancer(["192.0.2.220-192.0.2.200"]), "ends before it starts"],
  [balancer(["192.0.2.200/24"]), "write 192.0.2.0/24"],
  [balancer(["192.0.2.200, 192.0.2.201"]), "for each item of the list"],
  [balancer(["192.0.2.255"]), "no address to give out"],
  [balancer(["0.0.0.0/0"]), "which a Service cannot have"],
  [balancer(["fe80::/64"], dualStack), "link-local"],
  [balancer(["2001:db8::/120"]), "serviceCIDRs has no range of that family"],
  [balancer(["192.0.2.0/24"]), "holds 192.0.2.11, which is a host's address"],
  [
    `${balancer(["192.0.2.96/28"])}  api: {loadBalancer: {keepalived: {addresses: [192.0.2.100]}}}`,
    "holds 192.0.2.100",
  ],
  [balancer(["10.95.255.250-10.96.0.0"]), "overlaps the cluster's own range 10.96.0.0/16"],
  [balancer(["fd00:10:244:1::/120"], dualStack), "overlaps the cluster's own range fd00:10:244::/56"],
  [balancer(["192.0.2.200/29", "192.0.2.207"]), "overlaps 192.0.2.200/29, which is listed before it"],
  ["  storage: {local: {path: volumes}}", "not a plain absolute path"],
  ["  storage: {local: {path: /}}", "the root folder"],
  ["  storage: {local: {path: /var/lib/kubelet/volumes}}", "would not last"],
  ["  storage: {local: {paht: /srv}}", 'did you mean "path"?'],
  ["  metrics: true\n  addons: [{name: metrics-server, manifests: m}]", "metrics installs metrics-server too"],
])("the file cannot say %s", (lines, message) => {
  expect(errorsIn(smallest + lines)).toEqual([expect.stringContaining(message)]);
});

test("an add-on may have one of their names while the key is off", () => {
  expect(errorsIn(`${smallest}  metrics: false\n  addons: [{name: metrics-server, manifests: m}]`)).toEqual([]);
});

test("two ranges are refused exactly if they share an address", () => {
  const listOf = (first, count) => Array.from({ length: count }, (_, index) => first + index);
  const range = fc.tuple(fc.integer({ min: 240, max: 280 }), fc.integer({ min: 0, max: 4 }), fc.boolean());
  const forms = fc.constantFrom(
    (number) => [`198.18.${number >> 8}.${number & 255}`, 32],
    (number) => [`2001:db8::${number.toString(16)}`, 128],
  );
  const property = fc.property(forms, range, range, (form, ...ranges) => {
    const [a, b] = ranges.map(([start, bits, isCidr]) => {
      const [first, count] = isCidr ? [(start >> (bits + 1)) << (bits + 1), 2 << bits] : [start, bits + 3];
      const [address, width] = form(first);
      const text = isCidr ? `${address}/${width - bits - 1}` : `${address}-${form(first + count - 1)[0]}`;
      return { text, numbers: listOf(first, count) };
    });
    const shared = a.numbers.some((number) => b.numbers.includes(number));
    expect(errorsIn(smallest + balancer([a.text, b.text], dualStack))).toHaveLength(shared ? 1 : 0);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test("metrics is refused beside kubelets that sign their own certificates", () => {
  const file = withKubernetes("verifyKubelets: false");
  const bootstraps = "    kubelet: {configuration: {serverTLSBootstrap: true}}\n";
  const refused = [expect.stringContaining("needs kubernetes.verifyKubelets: true")];
  expect(errorsIn(`${file}  metrics: true`)).toEqual(refused);
  expect(errorsIn(`${file}${bootstraps}  metrics: true`)).toEqual([]);
  expect(errorsIn(`${file}${bootstraps}${worker}  metrics: true`)).toEqual(refused);
});

test("a bundle finds the image of the pod that makes volumes", () => {
  const pod = { kind: "Pod", spec: { containers: [{ name: "helper", image: "busybox:1" }] } };
  expect(imagesIn([{ kind: "ConfigMap", data: { "helperPod.yaml": stringify(pod) } }])).toEqual(["busybox:1"]);
});

async function planned(world, state = world.observe()) {
  const wanted = await readAddons(state.cluster);
  return plan(world, { state, extras: { addons: { wanted, hasHelm: true } } });
}

test("the plan refuses an address that a host turns out to have, and warns of a range on no segment", async () => {
  const world = await runningCluster(1, 0);
  world.file.network = { loadBalancer: { addresses: ["198.51.100.0/28"] } };
  expect(await planned(world)).toMatchObject({
    problems: [],
    warnings: [expect.stringContaining("on no node's segment")],
  });

  const withAddress = (address, link) => {
    const state = world.observe();
    const { facts } = state.listed[0];
    facts.networks = [...facts.networks, { address, cidr: `${address}/24`, interface: link }];
    return planned(world, state);
  };
  expect(await withAddress("198.51.100.99", "eth1")).toMatchObject({ problems: [], warnings: [] });
  expect((await withAddress("198.51.100.5", "eth1")).refusals).toEqual([
    "cp-1: its address 198.51.100.5 is in 198.51.100.0/28 of network.loadBalancer",
  ]);
  expect((await withAddress("198.51.100.5", "kube-ipvs0")).refusals).toEqual([]);
});

test("a running cluster gets metrics only if its kubelets have certificates from its CA, or are to get them", async () => {
  const refusalsOf = async (world, keys) => {
    Object.assign(world.file, { metrics: true, kubernetes: { version: "1.33.4" }, ...keys });
    return (await planned(world)).problems.map(({ hint }) => hint);
  };
  expect(await refusalsOf(new World(1, 0), {})).toEqual([]);
  const older = await olderCluster(1, 0);
  expect(await refusalsOf(older, {})).toEqual(["Set kubernetes.verifyKubelets: true."]);
  expect(await refusalsOf(older, { kubernetes: { version: "1.33.4", verifyKubelets: true } })).toEqual([]);
  expect(await refusalsOf(older, { kubelet: { configuration: { serverTLSBootstrap: true } } })).toEqual([]);
  const addons = [{ name: "metrics-server", helm: { chart: "oci://r.example/c", version: "1.0.0" } }];
  expect(await refusalsOf(older, { kubelet: {}, metrics: false, addons })).toEqual([]);
});
