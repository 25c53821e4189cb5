import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { sha256 } from "../../src/clients/host/files.ts";
import { chainsOf, noRules, transaction } from "../../src/policy/chains.ts";
import { summarisePod } from "../../src/policy/objects.ts";
import { decodePeerSet } from "../../src/policy/peer-sets.ts";
import { PeerSets } from "../../src/policy/publisher.ts";
import { parseSandbox } from "../../src/policy/sandbox.ts";
import { installPackages } from "../faketime/support/debian.ts";
import { allows, forwards, labels, namespaceNames, policyArbitrary, publishedFor, rulesOn, viewOf } from "./support.ts";

const protocols = ["TCP", "UDP", "SCTP"];
const blocks = [
  { cidr: "0.0.0.0/0" },
  { cidr: "0.0.0.0/0", except: ["10.244.0.0/16", "192.0.2.0/25"] },
  { cidr: "10.244.0.0/16", except: ["10.244.1.0/30"] },
  { cidr: "10.244.0.77/24" },
  { cidr: "::/0", except: ["fd00:10:244:1::/64"] },
  { cidr: "2001:db8::/32" },
];
const outside = ["192.0.2.1", "192.0.2.200", "2001:db8::1"];

const podAt = (index, namespace, own, ports = []) => {
  const [node, host] = [index % 2, 2 + (index >> 1)];
  return {
    metadata: { name: `pod-${index}`, uid: `uid-${index}`, namespace, labels: own },
    spec: { nodeName: `node-${node}`, containers: [{ ports }] },
    status: { podIPs: [{ ip: `10.244.${node}.${host}` }, { ip: `fd00:10:244:${node}::${host}` }] },
  };
};

const port = fc.record({
  name: fc.constantFrom("web", "admin"),
  containerPort: fc.constantFrom(80, 82),
  protocol: fc.constantFrom("TCP", "UDP"),
});
const pod = fc.tuple(
  fc.constantFrom(...namespaceNames),
  labels,
  fc.uniqueArray(port, { selector: ({ name }) => name }),
);
const clusters = fc.record({
  namespaces: fc.record({ one: labels, two: labels }),
  pods: fc.array(pod, { minLength: 4, maxLength: 10 }).map((pods) => pods.map((each, index) => podAt(index, ...each))),
  policies: fc.array(policyArbitrary(blocks, protocols), { minLength: 1, maxLength: 4 }),
});

test("the two nodes' rules pass just the connections that a plain reading of the policies allows", () => {
  const seen = { true: 0, false: 0 };
  const connection = fc.tuple(
    fc.nat(),
    fc.nat(),
    fc.boolean(),
    fc.constantFrom(...protocols),
    fc.constantFrom(80, 81, 82, 83),
  );
  const agrees = (cluster, connections) => {
    const sets = publishedFor(cluster);
    const rules = ["node-0", "node-1"].map((node) => rulesOn(node, cluster, sets));
    const addresses = [...cluster.pods.flatMap(({ status }) => status.podIPs.map(({ ip }) => ip)), ...outside];
    for (const [a, b, isSix, protocol, number] of connections) {
      const own = addresses.filter((address) => address.includes(":") === isSix);
      const packet = { from: own[a % own.length], to: own[b % own.length], protocol, port: number };
      const expected = allows(cluster, packet);
      seen[expected]++;
      assert.equal(
        rules.every((each) => forwards(each, packet)),
        expected,
        JSON.stringify(packet),
      );
    }
  };
  fc.assert(fc.property(clusters, fc.array(connection, { minLength: 60, maxLength: 60 }), agrees), {
    seed: 15,
    numRuns: 400,
  });
  expect(Math.min(seen.true, seen.false)).toBeGreaterThan(4000);
});

test("after any change to the pods, writing only the sets that are due gives what writing all would", () => {
  const agrees = (before, after) => {
    const [sets, texts] = [new PeerSets(), new Map()];
    const publish = (cluster) => {
      const digests = new Map([...texts].map(([name, text]) => [name, sha256(text)]));
      const due = [...sets.due(viewOf(cluster, digests))];
      for (const { name, text } of due) texts.set(name, text);
      return due;
    };
    publish(before);
    const next = { ...before, pods: before.pods.with(1, after.pods[1]).toSpliced(2, 1) };
    sets.podsChanged([before.pods[1], after.pods[1], before.pods[2]].map(summarisePod));
    publish(next);
    expect(texts).toEqual(publishedFor(next));
    expect(publish(next)).toEqual([]);
    const [lost] = texts.keys();
    texts.delete(lost);
    expect(publish(next).map(({ name }) => name)).toEqual(lost ? [lost] : []);
  };
  fc.assert(fc.property(clusters, clusters, agrees), { seed: 15, numRuns: 200 });
});

const policy = (spec) => ({
  metadata: { name: "policy", namespace: "one" },
  spec: { podSelector: {}, policyTypes: ["Ingress"], ...spec },
});
const clusterWith = (policies, pods = [podAt(0, "one", {}), podAt(1, "one", {})]) => ({
  namespaces: { one: {} },
  pods,
  policies,
});
const fromNeighbours = policy({ ingress: [{ from: [{ podSelector: {} }] }] });
const packet = { from: "10.244.1.2", to: "10.244.0.2", protocol: "TCP", port: 80 };

const sandboxOf = (uid, namespace, address = "10.244.0.2") => {
  const interfaces = [{ name: "cni0" }, { name: "veth01ab" }, { name: "eth0", sandbox: "/run/netns/x" }];
  const input = JSON.stringify({ prevResult: { interfaces, ips: [{ address: `${address}/24` }] } });
  return parseSandbox(`IgnoreUnknown=1;K8S_POD_NAMESPACE=${namespace};K8S_POD_UID=${uid}\n${input}`);
};

test("peers that are not published yet are not let in", () => {
  const cluster = clusterWith([fromNeighbours]);
  expect([publishedFor(cluster), new Map()].map((sets) => forwards(rulesOn("node-0", cluster, sets), packet))).toEqual([
    true,
    false,
  ]);
});

test("a sandbox's address is its own, whatever an older pod's status says, and is closed until its pod is known", () => {
  const cluster = clusterWith([fromNeighbours], [podAt(0, "two", {}), podAt(1, "one", {})]);
  const passes = (...sandboxes) => forwards(rulesOn("node-0", cluster, undefined, sandboxes), packet);
  expect([passes(), passes(sandboxOf("new", "one")), passes(sandboxOf("new", "two"))]).toEqual([true, false, true]);
});

test("a pod that has ended, or has its node's address, is nobody's peer", () => {
  const peer = podAt(1, "one", {});
  for (const other of [
    { status: { ...peer.status, phase: "Succeeded" } },
    { spec: { ...peer.spec, hostNetwork: true } },
  ])
    expect(
      forwards(rulesOn("node-0", clusterWith([fromNeighbours], [podAt(0, "one", {}), { ...peer, ...other }])), packet),
    ).toBe(false);
});

test("an address that two pods show is listed once", () => {
  const twin = { ...podAt(3, "one", {}), status: podAt(1, "one", {}).status };
  const [text] = publishedFor(clusterWith([fromNeighbours], [podAt(1, "one", {}), twin])).values();
  expect(decodePeerSet(text).addresses.any).toEqual(["10.244.1.2", "fd00:10:244:1::2"]);
});

test("a block is read as the API server reads it", () => {
  const passes = (cidr) =>
    forwards(rulesOn("node-0", clusterWith([policy({ ingress: [{ from: [{ ipBlock: { cidr } }] }] })])), packet);
  expect(["010.244.001.0/24", "10.244.1.200/24", "10.244.100.0/24", "::ffff:8.0.0.0/104"].map(passes)).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test("a set with anything but addresses in it never reaches nft", () => {
  const set = (addresses) => decodePeerSet(JSON.stringify({ formatVersion: 1, addresses }));
  expect(set({ any: ["10.0.0.1 10.0.0.3-10.0.0.9"] })).toBeDefined();
  expect([set({ any: ["10.0.0.1\nflush ruleset"] }), set({ "80 accept;": [] }), set(null)]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});

test("one more pod changes few rules of a large set", () => {
  const many = Array.from({ length: 2000 }, (_, index) => {
    const each = podAt(index, "one", { app: index % 40 < 20 ? "a" : "b" });
    return {
      ...each,
      spec: { ...each.spec, nodeName: `node-${index}` },
      status: { podIPs: [{ ip: `10.244.${index % 20}.${Math.floor(index / 20) + 2}` }] },
    };
  });
  const fromA = policy({ ingress: [{ from: [{ podSelector: { matchLabels: { app: "a" } } }] }] });
  const [before, after] = [many.toSpliced(45, 1), many].map((pods) => rulesOn("node-0", clusterWith([fromA], pods)));
  const listing = ["inet", "bridge"].map((family) => {
    const names = [...chainsOf(before[family]).keys(), ...before[family].map(({ name }) => name)];
    return `table ${family} keeladm-policy {\n${names.map((name) => `\tchain ${name} {\n\t}\n`).join("")}}\n`;
  });
  const added = (rules, listed) =>
    [...transaction(rules, listed, false)].filter((line) => line.startsWith("add rule")).length;
  expect([added(before, listing.join("")), added(after, "") > 1000, added(after, listing.join("")) < 100]).toEqual([
    0,
    true,
    true,
  ]);
});

test("the real nft takes each change, ends with what a fresh load gives, and makes no set", { tags: ["root"] }, () => {
  installPackages("nftables");
  // Each run is in a network namespace of its own, so all the earlier transactions are given again.
  const after = (transactions, command) =>
    execFileSync("unshare", [
      "--net",
      "sh",
      "-ec",
      `for each; do echo "$each" | nft -f -; done; ${command}`,
      "sh",
      ...transactions,
    ]).toString();
  const rulesIn = (transactions) =>
    after(transactions, "nft list ruleset")
      .split(/^\t?(?=chain|table|\})/m)
      .map((part) => part.trim())
      .sort();
  const done = [];
  for (const cluster of fc.sample(clusters, { seed: 15, numRuns: 6 })) {
    const rules = rulesOn("node-0", cluster, undefined, [sandboxOf("uid-0", cluster.pods[0].metadata.namespace)]);
    done.push([...transaction(rules, after(done, "nft list chains"), false)].join("\n"));
    expect(rulesIn(done)).toEqual(rulesIn([[...transaction(rules, "", false)].join("\n")]));
    expect([...transaction(rules, after(done, "nft list chains"), false)]).toEqual([]);
  }
  expect(done.join("\n").replace(/\{ type filter .*/g, "")).not.toMatch(/[{@]/);
  expect(
    after([...done, [...transaction(noRules, after(done, "nft list chains"), false)].join("\n")], "nft list ruleset"),
  ).toBe("");
});
