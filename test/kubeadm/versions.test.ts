import { expect, test } from "vitest";
import { upgradeObstacle } from "../../src/kubeadm/versions.ts";

test.each(["1.33.4", "1.33.5", "1.33.10", "1.34.0"])("1.33.5 can go to %s", (to) => {
  expect(upgradeObstacle("1.33.5", to)).toBeUndefined();
});

test("a skipped minor version is answered with the way there", () => {
  expect(upgradeObstacle("1.32.1", "1.35.0")).toContain("1.32.1 → 1.33.x → 1.34.x → 1.35.0");
});

test("the way down is a backup", () => {
  expect(upgradeObstacle("1.34.0", "1.33.9")).toContain("restore a backup that was taken on 1.33");
});
