import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

const minutes = 60_000;
const tags = [{ name: "root", description: "A unit test that `npm test` leaves out, and names, where it has no root" }];

const plugins = [
  {
    name: "sh-as-text",
    transform: (text, id) => (id.endsWith(".sh") ? `export default ${JSON.stringify(text)};` : undefined),
  },
];

const withHosts = {
  globalSetup: "test/runner/require-seal.ts",
  // One cluster at a time, and not beside the unit tests: a busy machine is no fair test of an API's health.
  fileParallelism: false,
  sequence: { groupOrder: 1 },
  // Tests that share a cluster start from where the last one left it, so after a failure the rest would only wait.
  bail: 1,
};

export default defineConfig({
  test: {
    projects: [
      {
        plugins,
        test: {
          name: "unit",
          tags,
          include: ["test/**/*.test.ts"],
          exclude: ["test/e2e/**", "test/vm/**", "test/openstack/real/**"],
          // The default keeps a core back, which on two cores doubles the time.
          maxWorkers: availableParallelism(),
          testTimeout: 2 * minutes,
        },
      },
      {
        plugins,
        test: {
          ...withHosts,
          name: "e2e",
          include: ["test/e2e/**/*.test.ts"],
          testTimeout: 8 * minutes,
          hookTimeout: 8 * minutes,
          expect: { poll: { timeout: 3 * minutes, interval: 500 } },
        },
      },
      {
        plugins,
        test: {
          ...withHosts,
          name: "vm",
          include: ["test/vm/**/*.test.ts"],
          // Without KVM a guest is emulated, and ten times slower or more.
          testTimeout: 45 * minutes,
          hookTimeout: 45 * minutes,
          expect: { poll: { timeout: 15 * minutes, interval: 3000 } },
        },
      },
      {
        plugins,
        test: {
          name: "openstack",
          include: ["test/openstack/real/*.test.ts"],
          globalSetup: "test/openstack/real/setup.ts",
          // The files share one project, and its quotas.
          fileParallelism: false,
          sequence: { groupOrder: 1 },
          testTimeout: 20 * minutes,
          hookTimeout: 3 * minutes,
        },
      },
    ],
  },
});
