import { actionOf } from "../../../src/engine/plan.ts";
import { reconcile } from "../../../src/engine/reconcile.ts";
import { runStage } from "../../../src/engine/run-stage.ts";
import { addons } from "../../../src/resources/addons/resource.ts";
import { readInventory } from "../../../src/state/inventory.ts";
import { runningCluster } from "../../model/runs.ts";
import { never } from "./machine.ts";

/** The add-ons' own part of `plan` and `apply`, on a bare API server that stands in for a modelled cluster's. */
export async function addonRuns(api, fields = {}) {
  const world = await runningCluster(1, 0);
  const base = { ...world.observe(), ...fields };
  const events = [];
  const context = {
    signal: never,
    timeout: { seconds: 30, signal: never },
    emit: (event) => events.push(event),
    supply: { environment: async () => ({}) },
    controlPlane: {
      api: async () => api.client,
      issueCertificate: async () => api.helmCredentials,
      withLocalPort: (work) => work(api.port),
    },
  };
  const driver = {
    ...context,
    concurrency: 1,
    observe: async () => ({ ...base, api: { ...base.api, addons: (await readInventory(api.client)).addons } }),
    requireLock() {},
    context: () => context,
  };

  async function planFor(wanted, { prune = true } = {}) {
    const resource = addons({ wanted, hasHelm: true }, prune);
    const seen = await driver.observe();
    const state = { ...seen, ...(await resource.observe(seen, context)) };
    const { changes, problems, warnings } = resource.diff(state);
    const actions = changes.map(actionOf);
    return {
      actions,
      warnings,
      destroysData: changes.some(({ large }) => large),
      reasons: actions.map(({ reason }) => reason).join("\n"),
      problems: problems.map(({ message }) => message),
      runFirst: () => runStage(changes.slice(0, 1), driver, ({ execute }) => execute(context)),
    };
  }

  /** Consents to everything. */
  const applyAll = (wanted) =>
    reconcile(driver, { resources: [addons({ wanted, hasHelm: true }, true)] }, { confirm: () => true });

  return { plan: planFor, apply: applyAll, events };
}
