import { expect, test } from "vitest";
import { unsupportedSettings } from "../../src/kubeadm/differences.ts";
import { readInventory } from "../../src/state/inventory.ts";
import { membershipOf } from "../../src/state/membership.ts";
import { encodeRecord } from "../../src/stored.ts";
import { runningCluster } from "../model/runs.ts";

function read(entry) {
  const data = {
    "record.json": encodeRecord({ name: "w1", target: { address: "w1.example.com", ssh: {} }, ...entry }),
  };
  return readInventory({
    list: async () => ({ items: [{ metadata: { name: "x", labels: { "keeladm/record": "node" } }, data }] }),
  });
}

test("an entry cannot choose the operator's ssh_config, known hosts or secrets", async () => {
  const ssh = {
    user: "ops",
    configFile: "/tmp/x",
    knownHostsFile: "~/.profile",
    hostKeys: "accept-new",
    sudoPassword: { fromFile: "/etc/shadow" },
  };
  const { entries } = await read({ target: { address: "fd00::10", ssh } });
  expect(entries[0].target).toEqual({ address: "fd00::10", ssh: { user: "ops" } });
});

test.each([
  { name: "../../x" },
  { target: { address: "-oProxyCommand=x", ssh: {} } },
  { target: { address: "a", ssh: { jumpHost: { address: "b", user: "$(x)" } } } },
])("an entry that no cluster file could have made is refused: %j", async (entry) => {
  await expect(read(entry)).rejects.toThrow("is damaged");
});

test("a control plane whose healthy member has another address is not taken for a broken one", async () => {
  const { cluster, controlPlanes, etcd } = (await runningCluster(3, 0)).observe();
  const moved = (healthy) => etcd.map((member) => ({ ...member, healthy, address: "198.51.100.1" }));
  expect([true, false].map((healthy) => membershipOf(controlPlanes[1], cluster, moved(healthy), 0))).toEqual([
    "member",
    "broken",
  ]);
});

test("etcd's data and the certificates must be in kubeadm's usual places", () => {
  expect(
    unsupportedSettings({ certificatesDir: "/etc/kubernetes/pki", etcd: { local: { dataDir: "/var/lib/etcd" } } }),
  ).toEqual([]);
  expect(unsupportedSettings({ etcd: { local: { dataDir: "/data" } } })).toEqual([
    { path: "etcd.local.dataDir", message: expect.stringContaining("etcd.local.dataDir") },
  ]);
});
