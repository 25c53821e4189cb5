import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { inTemporaryFolder } from "../../src/clients/host/this-machine.ts";
import { draftLocalCluster, emulatedSettings } from "../../src/operations/local/draft.ts";
import { consoleTail } from "../../src/providers/local/container.ts";
import { localMachines } from "../../src/providers/local/provider.ts";
import { guestConfig } from "../../src/providers/local/qemu-config.ts";
import {
  requireBuildTools,
  requireGuestArchitecture,
  requireRoom,
  requireRootOnLinux,
} from "../../src/providers/local/requirements.ts";
import { runtimeConfig } from "../../src/providers/local/runtime-config.ts";
import { clusterFolder, readState, saveState } from "../../src/providers/local/state.ts";

afterEach(() => vi.unstubAllEnvs());

test("on macOS, or without root, the error says what is needed", () => {
  expect(() => requireRootOnLinux("darwin", 0)).toThrow("need Linux");
  expect(() => requireRootOnLinux("linux", 1000)).toThrow("need root");
  expect(() => requireRootOnLinux("linux", 0)).not.toThrow();
  expect(() => requireGuestArchitecture("arm64")).toThrow("need an x86-64 machine");
});

test("building from packages asks for root and mmdebstrap, and for nothing that only local hosts need", () =>
  inTemporaryFolder(async (folder) => {
    vi.stubEnv("PATH", folder);
    await expect(requireBuildTools(1000)).rejects.toThrow("building Kubernetes from packages needs root");
    await expect(requireBuildTools(0)).rejects.toThrow("needs mmdebstrap");
    writeFileSync(join(folder, "mmdebstrap"), "", { mode: 0o755 });
    await expect(requireBuildTools(0)).resolves.toBeUndefined();
  }));

test("a host gets no capability that the caller lacks, and none that reaches the machine's hardware or clock", () => {
  const granted = (mask) =>
    runtimeConfig({ id: "id", hostName: "a", folder: "/f" }, mask).process.capabilities.bounding;
  expect(granted((1n << 21n) | (1n << 12n) | 1n)).toEqual(["CAP_CHOWN", "CAP_NET_ADMIN", "CAP_SYS_ADMIN"]);
  const dangerous = [16n, 17n, 22n, 25n].reduce((mask, bit) => mask | (1n << bit), 0n);
  expect(granted(dangerous)).toEqual([]);
});

test("no host boots on a machine that is short of memory or disk", () => {
  const gibibyte = 1024 ** 3;
  expect(() => requireRoom("a", { memory: gibibyte / 2, disk: 9 * gibibyte })).toThrow(
    "1 GiB of free memory, and this machine has 0.5",
  );
  expect(() => requireRoom("a", { memory: 9 * gibibyte, disk: gibibyte })).toThrow("2 GiB of free disk");
  expect(() => requireRoom("a", { memory: gibibyte, disk: 2 * gibibyte })).not.toThrow();
  expect(() => requireRoom("a", { memory: 2 * gibibyte, disk: 9 * gibibyte }, { vm: true })).toThrow(
    "4 GiB of free memory",
  );
});

test("a state file of version 1 opens whole, and one that may hold guests is version 2", () =>
  inTemporaryFolder(async (folder) => {
    const state = { id: "0a1b2c3d", subnet: 7, hosts: [{ name: "control-1", pool: "control", number: 11 }] };
    writeFileSync(join(folder, "state.json"), JSON.stringify({ formatVersion: 1, ...state }));
    expect(await readState(folder)).toEqual(state);
    const grown = { ...state, hosts: [...state.hosts, { name: "vm-1", pool: "vm", number: 12, vm: true }] };
    await saveState(folder, grown);
    expect(JSON.parse(readFileSync(join(folder, "state.json"), "utf8")).formatVersion).toBe(2);
    expect(await readState(folder)).toEqual(grown);
  }));

test("a host cannot change its kind, but can be pruned from a pool that has, and each pool gets its own image", async () => {
  const existing = [
    { name: "a-1", pool: "a" },
    { name: "a-2", pool: "a" },
    { name: "b-1", pool: "b", vm: true },
    { name: "c-1", pool: "c", vm: true },
  ];
  const pools = Object.entries({ a: true, b: false, c: true }).map(([name, vm]) => ({ name, local: { count: 1, vm } }));
  const hosts = { list: async () => existing, boot: (_, { image }) => image() };
  const machines = localMachines(hosts, pools, async (vm) => (vm ? "disk" : "layers"));
  expect((await machines.list()).map(({ name, obstacle }) => [name, obstacle])).toEqual([
    ["a-1", expect.stringContaining("is a container, and cannot become a virtual machine")],
    ["b-1", expect.stringContaining("is a virtual machine, and cannot become a container")],
    ["c-1", undefined],
    ["a-2", undefined],
  ]);
  expect([await machines.start({ pool: "b" }), await machines.start({ pool: "c" })]).toEqual(["layers", "disk"]);
});

/** Stores a file as `up` would have, and returns what drafts the next. */
function storeCluster(home, { kubernetes = {}, ...rest }) {
  vi.stubEnv("KEELADM_HOME", home);
  const spec = { kubernetes: { version: "1.34.3", ...kubernetes }, artifacts: { from: "packages" }, ...rest };
  const file = { apiVersion: "keeladm/v1", kind: "Cluster", metadata: { name: "dev" }, spec };
  mkdirSync(clusterFolder(home, "dev"), { recursive: true });
  writeFileSync(join(clusterFolder(home, "dev"), "cluster.yaml"), JSON.stringify(file));
  return (flags) => draftLocalCluster({ name: "dev", signal: new AbortController().signal, ...flags }, () => {});
}

test("up --vm refuses a cluster of containers, whose file may be from before there were guests", () =>
  inTemporaryFolder(async (home) => {
    const pools = [
      { name: "control", role: "control-plane", local: { count: 1, routeOut: false } },
      { name: "worker", role: "worker", local: { count: 2, routeOut: false } },
    ];
    const draft = storeCluster(home, { pools });
    await expect(draft({ vm: true })).rejects.toThrow("the hosts of dev are containers");
    expect((await draft({})).cluster.pools).toMatchObject(pools);
  }));

test("up keeps the longer waits that it gave a cluster of emulated guests", () =>
  inTemporaryFolder(async (home) => {
    const pools = ["control-plane", "worker"].map((role) => ({ name: role, role, local: { count: 1, vm: true } }));
    const draft = storeCluster(home, { ...emulatedSettings, pools });
    expect((await draft({ workers: 2 })).cluster).toMatchObject({
      timeouts: { component: 900, drain: 900 },
      kubernetes: { controllerManager: { extraArgs: { "leader-elect-renew-deadline": "50s" } } },
      pools: [{ local: { count: 1, vm: true } }, { local: { count: 2, vm: true } }],
    });
  }));

test("QEMU can write only its guest's disks, and gets /dev/kvm only to use it", () => {
  const configFor = (accelerator) => guestConfig({ folder: "/home, with: commas", accelerator, nameServers: [] });
  const { mounts, process, linux } = configFor("tcg");
  const writable = mounts.filter(({ type, options }) => type === "bind" && !options.includes("ro"));
  expect(writable.map(({ source }) => source)).toEqual(["/home, with: commas/disk", "/home, with: commas/swap"]);
  expect(process.args.join(" ")).not.toContain("commas");
  expect(linux.devices.map(({ path }) => path)).toEqual(["/dev/net/tun"]);
  const withKvm = configFor("kvm");
  expect(withKvm.linux.devices.map(({ path }) => path)).toContain("/dev/kvm");
  expect(withKvm.process.args.join(" ")).not.toContain("mitigations=off");
});

test("what a host prints on its console cannot steer the user's terminal", () =>
  inTemporaryFolder(async (folder) => {
    writeFileSync(join(folder, "console.log"), "\x1b[2J\x1b[31mKernel panic\x1b[0m\r\n\x07\x08it stopped\r\n");
    expect(await consoleTail(folder)).toEqual(["  Kernel panic", "  it stopped"]);
  }));
