import { describe, expect, test } from "vitest";
import { addressesIn } from "../../src/resources/os/firewall/openings.ts";
import { lastKernelSettingsPath } from "../../src/resources/os/kernel.ts";
import { apply, plainAction, plan, runningCluster } from "../model/runs.ts";
import { closedFirewall } from "../model/os.ts";
import { addressOf, World } from "../model/world.ts";

const reasonsIn = (world, options?) =>
  Object.fromEntries(
    plan(world, options).actions.flatMap(({ kind, node, reason }) => (kind === "configure-os" ? [[node, reason]] : [])),
  );
const letIn = (world, name) => addressesIn(world.host(name).firewall.settings);
const namesIn = ({ file }) => [...file.controlPlanes, ...file.workers];

const stock = () => ({
  firewall: closedFirewall(),
  swaps: ["/swapfile", "/dev/zram0"],
  kernelSwitchesOff: ["net.ipv4.ip_forward"],
  networkManagerTakesPodLinks: true,
});

function stockWorld(controlPlanes, workers, file = {}) {
  const world = new World(controlPlanes, workers);
  for (const name of namesIn(world)) Object.assign(world.host(name), stock());
  Object.assign(world.file, file);
  return world;
}

async function stockCluster(...args) {
  const world = stockWorld(...args);
  expect((await apply(world)).outcome).toBe("converged");
  return world;
}

test("the plan says all that it does to a stock server, and nothing of one that needs nothing", () => {
  const world = new World(1, 1);
  Object.assign(world.host("cp-1"), stock(), { selinuxEnforcing: true });
  world.host("worker-1").kernelSwitchesOff = ["net.ipv6.conf.all.forwarding"];
  expect(plan(world).refusals).toEqual([expect.stringContaining("`os: {selinux: permissive}`")]);
  world.file.os = { selinux: "permissive" };
  expect(reasonsIn(world)).toEqual({
    "cp-1": [
      "sets SELinux to permissive",
      "opens ufw to the cluster's own nodes and pods, and the API and node ports to all",
      "turns on forwarding",
      "turns off swap (/swapfile, /dev/zram0)",
      "tells NetworkManager to leave the pods' links alone",
    ].join("; "),
  });
});

test("bare hosts open their firewalls before they are given their programs, so that they can pass them on", () => {
  const order = (artifacts) => {
    const world = stockWorld(1, 1, { artifacts });
    for (const name of namesIn(world)) world.host(name).missingPrograms = ["kubeadm", "kubelet"];
    return plan(world).actions.flatMap(({ node, kind, reason }) =>
      node === "cp-1" && /configure-os|install-software/.test(kind) ? reason.split(" ", 1) : [],
    );
  };
  expect(order({})).toEqual(["opens", "it", "turns"]);
  expect(order({ delivery: "ssh" })).toEqual(["it", "opens"]);
});

test("a run that is killed at any step is finished by the next", async () => {
  for (let killAfter = 0, outcome = "killed"; outcome === "killed"; killAfter++) {
    const world = stockWorld(1, 1);
    ({ outcome } = await apply(world, { killAfter }));
    expect((await apply(world)).outcome).toBe("converged");
    for (const name of namesIn(world)) {
      const firewall = { settings: { public: true }, tables: [{ gates: [{ isOpen: true }, { isOpen: true }] }] };
      expect(world.host(name)).toMatchObject({ firewall, swaps: [], swapTurnedOff: true, kernelSwitchesOff: [] });
    }
  }
});

describe("firewalls", () => {
  test.each([1, 2, 3, 4, 5, 6])(
    "as nodes come and go, each is let in before it joins and until it is pruned: seed %i",
    async (seed) => {
      const pick = (count) => (seed = (seed * 48271) % 2147483647) % count;
      const world = await stockCluster(3, 1);
      for (let round = 2; round < 7; round++) {
        const name = pick(3) === 0 ? `cp-${round + 2}` : `worker-${round}`;
        Object.assign(world.host(name), stock());
        world.file[name.startsWith("cp") ? "controlPlanes" : "workers"].push(name);
        const present = namesIn(world);
        if (pick(2) === 0) world.unlist(world.file.workers[0]);
        await apply(world, { killAfter: pick(40) });
        for (const each of world.entries.has(name) ? namesIn(world) : [])
          expect(letIn(world, each)).toEqual(
            present
              .filter((other) => world.entries.has(other))
              .map(addressOf)
              .sort(),
          );
        expect((await apply(world, { prune: true })).outcome).toBe("converged");
        for (const each of namesIn(world)) expect(letIn(world, each)).toEqual(namesIn(world).map(addressOf).sort());
      }
    },
  );

  test("a node that does not answer stays let in, with the API or without", async () => {
    const world = await stockCluster(1, 2);
    for (const name of ["worker-2", "cp-1"]) {
      world.host(name).up = false;
      expect(reasonsIn(world)).toEqual({});
    }
  });

  test("rules that have been flushed are put back", async () => {
    const world = await stockCluster(1, 1);
    world.host("worker-1").firewall = closedFirewall(world.host("worker-1").firewall);
    expect(reasonsIn(world)).toEqual({ "worker-1": expect.stringMatching(/^opens ufw/) });
  });

  test("an owner who opened it by hand keeps the say over who else gets in, through later runs too", async () => {
    const world = await runningCluster(1, 1);
    for (const name of namesIn(world)) world.host(name).firewall = closedFirewall();
    delete world.host("cp-1").fileHashes[lastKernelSettingsPath];
    expect(reasonsIn(world)).toEqual({
      "cp-1":
        "opens ufw to the cluster's own nodes and pods, and leaves who else reaches the API and node ports as it is",
      "worker-1": "opens ufw to the cluster's own nodes and pods, and node ports to all",
    });
    await apply(world);
    world.file.workers.push("worker-2");
    await apply(world);
    expect(world.host("cp-1").firewall.settings.public).toBe(false);
    expect(letIn(world, "cp-1")).toContain(addressOf("worker-2"));
  });

  test("leave touches none, and takes out what was put in only once that is confirmed", async () => {
    expect((await stockCluster(1, 0, { os: { firewall: "leave" } })).host("cp-1").firewall).toEqual(closedFirewall());
    const world = await stockCluster(1, 0);
    world.file.os = { firewall: "leave" };
    const reason = "takes the cluster's rules out of ufw";
    expect(plan(world).actions).toEqual([{ ...plainAction("os", "configure-os", "cp-1", reason), impact: "remove" }]);
    await apply(world);
    expect(world.host("cp-1").firewall).toEqual(closedFirewall());
  });

  test("a control plane is let in by the address from which it sends VRRP, and never by the virtual IP", async () => {
    const world = stockWorld(1, 1, { api: { loadBalancer: { keepalived: { addresses: ["198.51.100.9"] } } } });
    world
      .host("cp-1")
      .networks.push(
        { address: "198.51.100.1", cidr: "198.51.100.1/24", interface: "eth1" },
        { address: "198.51.100.9", cidr: "198.51.100.9/32", interface: "eth1" },
        { address: "203.0.113.1", cidr: "203.0.113.1/24", interface: "eth2" },
      );
    await apply(world);
    expect(letIn(world, "worker-1")).toEqual([addressOf("worker-1"), addressOf("cp-1"), "198.51.100.1"]);
  });
});

test("swap comes back for a pool that asks to keep it", async () => {
  const world = await stockCluster(1, 1);
  world.file.workerPool = { kubelet: { configuration: { failSwapOn: false } } };
  expect(reasonsIn(world)).toEqual({ "worker-1": "turns swap on again" });
  expect((await apply(world)).outcome).toBe("converged");
  expect(world.host("worker-1").swaps).not.toEqual([]);
});
