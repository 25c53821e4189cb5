import fc from "fast-check";
import { expect, test } from "vitest";
import {
  affectedComponents,
  describeDifference,
  differences,
  isFixedAtCreation,
} from "../../src/kubeadm/differences.ts";

const inWords = (list) => list.map(describeDifference).join("; ");

const flags = (...pairs: [string, unknown][]) => ({
  apiServer: { extraArgs: pairs.map(([name, value]) => ({ name, value })) },
});
const volume = (fields: object) => ({ apiServer: { extraVolumes: [fields] } });
const at = (path: string) => ({ path, from: "a", to: "b" });

test.each([
  ["kubeadm's defaults", {}, { clusterName: "kubernetes", etcd: { local: { dataDir: "/var/lib/etcd" } } }],
  ["empty parts", { dns: { disabled: false }, proxy: {}, scheduler: { extraArgs: [] }, featureGates: null }, {}],
  ["the order of flags", flags(["a", "1"], ["b", "2"]), flags(["b", "2"], ["a", "1"])],
  ["a flag typed as a number", flags(["a", 30]), flags(["a", "30"])],
  ["a duration's spelling", { certificateValidityPeriod: "720h" }, { certificateValidityPeriod: "720h0m0s" }],
  ["a duration's units", { certificateValidityPeriod: "600s" }, { certificateValidityPeriod: "10m0s" }],
  ["the default duration", { certificateValidityPeriod: "8760h" }, {}],
  [
    "a volume's spelling",
    volume({ name: "a", hostPath: "/a", readOnly: false }),
    volume({ hostPath: "/a", name: "a" }),
  ],
])("%s make no difference", (_, written, uploaded) => {
  expect(differences(written, uploaded)).toEqual([]);
});

test("each flag is a difference of its own", () => {
  expect(differences(flags(["a", "1"], ["b", ""]), flags(["a", "1"], ["a", "2"], ["c", "3"]))).toEqual([
    { path: "apiServer.extraArgs.a", from: "1", to: "1, 2" },
    { path: "apiServer.extraArgs.b", from: "", to: undefined },
    { path: "apiServer.extraArgs.c", from: undefined, to: "3" },
  ]);
});

test("a list of flags in the wrong form is compared whole", () => {
  expect(differences({}, { apiServer: { extraArgs: ["--a", null] } })).toEqual([
    { path: "apiServer.extraArgs", from: undefined, to: '["--a",null]' },
  ]);
});

test("a description shows defaults, and hides secrets", () => {
  const list = differences({}, { imageRepository: "mirror", ...flags(["oidc-client-secret", "hunter2"]) });
  expect(inWords(list)).toBe(
    "imageRepository: registry.k8s.io → mirror; apiServer.extraArgs.oidc-client-secret: (unset) → [removed]",
  );
});

test("what is fixed at creation", () => {
  const fixed = ["networking.podSubnet", "controlPlaneEndpoint", "etcd.local.dataDir", "proxy.disabled"];
  const free = ["etcd.local.imageTag", "apiServer.extraArgs.proxy", "kubernetesVersion"];
  expect([...fixed, ...free].filter((path) => isFixedAtCreation(at(path)))).toEqual(fixed);
});

test.each([
  [
    ["scheduler.extraArgs.v", "etcd.local.imageTag"],
    ["etcd", "kube-scheduler"],
  ],
  [["kubernetesVersion"], ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]],
  [["apiServer.certSANs", "dns.imageTag"], []],
])("%j restart %j", (paths, components) => {
  expect(affectedComponents(paths.map(at))).toEqual(components);
});

test("what differs in one section is found whether or not another differs too", () => {
  // Few keys and values, so that many pairs are alike or nearly so.
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom(undefined, null, "a", 0),
      fc.array(tie("value"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom("0", "constructor"), tie("value")),
    ),
  }));
  fc.assert(
    fc.property(value, value, (from, to) => {
      const beside = differences({ section: from, other: 1 }, { section: to, other: 2 });
      expect(differences({ section: from }, { section: to })).toEqual(beside.filter(({ path }) => path !== "other"));
    }),
    { seed: 1, numRuns: 2000 },
  );
});
