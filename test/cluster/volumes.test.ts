import { expect, test } from "vitest";
import { observeVolumes } from "../../src/resources/machine/volumes.ts";
import { plan, runningCluster } from "../model/runs.ts";

const among = (key, ...values) => ({ key, operator: "In", values });
const onHost = (...names) => ({ matchExpressions: [among("kubernetes.io/hostname", ...names)] });
const volume = (claim, ...terms) => ({
  metadata: { name: `pvc-${claim}` },
  spec: {
    claimRef: claim && { namespace: "shop", name: claim },
    nodeAffinity: terms.length > 0 ? { required: { nodeSelectorTerms: terms } } : undefined,
  },
});

/** The plan, once worker-5 has left the file. `machines` adds to the machines, by their nodes' names. */
async function planWith(volumes, machines) {
  const world = await runningCluster(1, 5);
  world.unlist("worker-5");
  world.nodes.get("worker-5").labels["kubernetes.io/hostname"] = "five";
  const state = world.observe();
  for (const { name, machine } of state.nodes) Object.assign(machine, machines[name]);
  const api = async () => ({ list: async (_, pick) => ({ items: volumes.map(pick) }) });
  const observed = await observeVolumes(state, { controlPlane: { api } });
  return plan(world, { state: { ...state, ...observed }, prune: true });
}

const made = { "worker-5": { provider: "own" } };
const destroyedBy = ({ actions }, wanted) => actions.find(({ kind }) => kind === wanted).destroys;

test.each([
  ["its hostname label", onHost("five")],
  ["its name", { matchFields: [among("metadata.name", "worker-5")] }],
  ["a driver's own label", { matchExpressions: [among("zone", "a"), among("topology.topolvm.io/node", "worker-5")] }],
])("a volume that is tied to a pruned machine by %s is named, and needs the cluster's name", async (_, term) => {
  const planned = await planWith([volume("orders", term)], made);
  expect(destroyedBy(planned, "delete-node")).toEqual(["its machine", "the volume of shop/orders"]);
  expect([planned.largeRemoval, planned.warnings]).toEqual([true, []]);
});

test.each([
  ["is on another node", volume("orders", onHost("worker-4"))],
  ["is on no node", volume("orders")],
  ["another node can reach", volume("orders", onHost("five", "worker-4"))],
  ["another term lets go elsewhere", volume("orders", onHost("five"), onHost("worker-4"))],
  ["was never claimed", volume(undefined, onHost("five"))],
])("one that %s is not", async (_, other) => {
  const planned = await planWith([other], made);
  expect([destroyedBy(planned, "delete-node"), planned.largeRemoval]).toEqual([["its machine"], false]);
});

test("a server keeps its volumes, and the plan says that their pods lose them", async () => {
  const planned = await planWith([volume("orders", onHost("five"))], {});
  expect([destroyedBy(planned, "delete-node"), planned.largeRemoval, planned.warnings]).toEqual([
    [],
    false,
    ["worker-5 keeps the volume of shop/orders, which no pod can use once it has left"],
  ]);
});

test("a failed machine's volumes are named before it is replaced", async () => {
  const failed = { "worker-1": { provider: "own", state: "failed", due: "its host is lost" } };
  const planned = await planWith([volume("orders", onHost("worker-1"))], failed);
  expect(destroyedBy(planned, "start-machine")).toEqual(["its disk", "the volume of shop/orders"]);
  expect([planned.largeRemoval, (await planWith([], failed)).largeRemoval]).toEqual([true, false]);
});
