import { expect, test } from "vitest";
import { chosenTargets } from "../../src/resources/reboot/targets.ts";
import { drainedNode } from "../../src/resources/reboot/by-hand.ts";
import { findNode } from "../../src/state/named-node.ts";
import { runningCluster } from "../model/runs.ts";

const finders = {
  recover: (state, given) => findNode(state, given).name,
  reboot: (state, given) =>
    chosenTargets(state, { pools: [], nodes: [given] })
      .map(({ name }) => name)
      .join(),
  drain: (state, given) => drainedNode(given, {}).diff(state).changes[0].node,
};

test.each(Object.entries(finders))("%s takes a node's name, or an address that only it has", async (_, find) => {
  const observed = (await runningCluster(1, 2)).observe();
  const addresses = { "cp-1": "203.0.113.1", "worker-1": "203.0.113.2", "worker-2": "203.0.113.2" };
  const listed = observed.listed.map((node) => ({
    ...node,
    machine: { ...node.machine, address: addresses[node.name] },
  }));
  const state = { ...observed, listed };
  expect([find(state, "Worker-2"), find(state, "203.0.113.1")]).toEqual(["worker-2", "cp-1"]);
  expect(() => find(state, "203.0.113.2")).toThrow("203.0.113.2 is the address of worker-1, worker-2");
});
