import { expect, test } from "vitest";
import { requireRoom, requireRootOnLinux } from "../../src/machines/local/requirements.ts";
import { runtimeConfig } from "../../src/machines/local/runtime-config.ts";

test("on macOS, or without root, the error says what is needed", () => {
  expect(() => requireRootOnLinux("darwin", 0)).toThrow("need Linux");
  expect(() => requireRootOnLinux("linux", 1000)).toThrow("need root");
  expect(() => requireRootOnLinux("linux", 0)).not.toThrow();
});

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
});
