import { expect, test } from "vitest";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { gatherFacts, parseFacts } from "../../src/node/facts.ts";
import { hostProbes } from "../../src/resources/probes.ts";
import { encodeRecord } from "../../src/stored.ts";

function factsFrom(sections: Record<string, string>) {
  const output = Object.entries(sections).map(([name, body]) => `\0${name}\0${body}`);
  return parseFacts(`Welcome!\n${output.join("")}\0end`, hostProbes, { asked: 1000, answered: 3000 }, "db-1");
}

test("a fresh host", () => {
  const facts = factsFrom({
    hostName: "db-1\n",
    cpus: "4\n",
    memory: "MemTotal:        4028440 kB\nMemFree: 1 kB\n",
    versions: "node v20.19.2\nkubelet Kubernetes v1.34.3\nkubeadm \n",
    programs: "kubelet\nip\n",
    identity: "",
  });
  expect(facts).toMatchObject({ hostName: "db-1", cpus: 4, memoryMiB: 3934, identity: undefined });
  expect(facts.versions).toEqual({ node: "20.19.2", kubelet: "1.34.3" });
  expect(facts.missingPrograms).toContain("kubeadm");
  expect(facts.missingPrograms).not.toContain("kubelet");
});

test("a host that has joined", () => {
  expect(
    factsFrom({
      identity: encodeRecord({ name: "prod" }),
      manifests: "etcd.yaml\nkube-apiserver.yaml\n",
      hashes: "0f0f  /etc/a b\n",
      snapshots: "1700000000 32 /var/snapshots/a.db\n1700000000 9 /var/snapshots/a.keys/manifest.json\n",
      etcdData: "yes\n",
    }),
  ).toMatchObject({
    identity: { name: "prod" },
    manifests: ["etcd", "kube-apiserver"],
    fileHashes: { "/etc/a b": "0f0f" },
    snapshots: [{ name: "a.db", time: 1_700_000_000_000, bytes: 32, hasKeys: true }],
    hasEtcdData: true,
  });
});

test("the default address is the route's source, or else its interface's", () => {
  const addresses = JSON.stringify([
    { ifname: "eth0", addr_info: [{ local: "198.51.100.5", prefixlen: 24 }] },
    { addr_info: [{}] },
    { ifname: "eth1", addr_info: [{ local: "2001:db8::1" }, { local: "192.0.2.1", prefixlen: 24 }] },
  ]);
  const addressWith = (...routes: object[]) =>
    factsFrom({ addresses, defaultRoutes4: JSON.stringify(routes) }).defaultAddresses[0];
  expect(addressWith({ dev: "eth1", prefsrc: "192.0.2.9" })).toBe("192.0.2.9");
  expect(addressWith({ dev: "eth1" })).toBe("192.0.2.1");
  expect(addressWith()).toBeUndefined();
});

test("listening ports are read from every form of address", () => {
  const listening = ["0.0.0.0:22", "[::1]:2379", "*:6443", "127.0.0.53%lo:53"].map((at) => `LISTEN 0 128 ${at} *:*\n`);
  expect(factsFrom({ listening: listening.join("") }).listeningPorts).toEqual([22, 2379, 6443, 53]);
});

test("a slow answer is not taken for a wrong clock", () => {
  const times = ["0 400000000", "2 0", "3 500000000", "3 050999999", "3 50000000"];
  expect(times.map((time) => factsFrom({ time }).clockOffset)).toEqual([-600, 0, 500, 50, 50]);
});

test("a host that shares our clock has no offset, so what is dated by it within one second keeps its order", async () => {
  const host = thisMachine();
  for (let turn = 0; turn < 2; turn++) expect((await gatherFacts(host, [])).clockOffset).toBe(0);
});

test("a damaged record is an error that names the host, and never an empty host", () => {
  expect(() => factsFrom({ identity: "\n" })).toThrow("on db-1 is damaged");
});

test("a link that is down, which ip prints as an empty object, is passed over", () => {
  const addresses = JSON.stringify([{}, { ifname: "eth0", addr_info: [{ local: "192.0.2.5", prefixlen: 24 }, {}] }]);
  expect(factsFrom({ addresses }).networks).toEqual([
    { address: "192.0.2.5", cidr: "192.0.2.5/24", interface: "eth0" },
  ]);
});

test("HAProxy's version is read from its banner", () => {
  const versions = "haproxy HA-Proxy version 1.8.27-493ce0b 2020/11/06\n";
  expect(factsFrom({ versions }).versions).toEqual({ haproxy: "1.8.27" });
});
