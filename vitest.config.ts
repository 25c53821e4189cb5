import { defineConfig } from "vitest/config";

const minutes = 60_000;
const tags = [{ name: "slow", description: "Left out of `npm test`, which has half an hour on two cores" }];

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "unit",
          tags,
          include: ["test/**/*.test.ts"],
          exclude: ["test/e2e/**", "test/openstack/real/**"],
          testTimeout: 2 * minutes,
        },
      },
      {
        test: {
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          tags,
          globalSetup: "test/e2e/support/prepare-machine.ts",
          // One cluster at a time, and not beside the unit tests: a busy machine is no fair test of an API's health.
          fileParallelism: false,
          // Tests that share a cluster start from where the last one left it, so after a failure the rest would only wait.
          bail: 1,
          sequence: { groupOrder: 1 },
          testTimeout: 8 * minutes,
          hookTimeout: 8 * minutes,
          expect: { poll: { timeout: 3 * minutes, interval: 500 } },
        },
      },
      {
        test: {
          name: "openstack",
          include: ["test/openstack/real/*.test.ts"],
          testTimeout: 20 * minutes,
          hookTimeout: 3 * minutes,
        },
      },
    ],
  },
});
