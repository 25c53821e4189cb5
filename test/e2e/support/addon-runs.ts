import { installAddon, removeAddon } from "../../../src/cluster/actions/manage-addon.ts";
import { lookAtAddons } from "../../../src/cluster/addon-effects.ts";
import { planAddons } from "../../../src/cluster/planner/addons.ts";
import { readInventory } from "../../../src/state/inventory.ts";
import { runningCluster } from "../../cluster/model-apply.ts";
import { never } from "./machine.ts";

/** The add-ons' own part of `plan` and `apply`, on a bare API server that stands in for a modelled cluster's. */
export function addonRuns(api) {
  const base = runningCluster(1, 0).look();
  const events = [];
  const session = {
    signal: never,
    timeout: { seconds: 30, signal: never },
    emit: (event) => events.push(event),
    gateways: { api: async () => api.client },
    supply: { environment: async () => ({}) },
    host: async () => api,
  };

  async function plan(wanted, { prune = true } = {}) {
    const intent = { prune, addons: { wanted, hasHelm: true } };
    const seen = { ...base, api: { ...base.api, addons: (await readInventory(api.client)).addons } };
    const situation = await lookAtAddons(session, seen, intent);
    const { others, problems, warnings, destroysData } = planAddons(situation, intent);
    const actions = others.stages.flat();
    return {
      actions,
      warnings,
      destroysData,
      reasons: actions.map(({ reason }) => reason).join("\n"),
      problems: problems.map(({ message }) => message),
      runFirst: () => {
        const perform = actions[0].kind === "install-addon" ? installAddon : removeAddon;
        return perform({ session, situation, action: actions[0], addons: wanted });
      },
    };
  }

  /** Consents to everything. */
  async function apply(wanted) {
    for (let round = 0; round < 10; round++) {
      const { actions, problems, runFirst } = await plan(wanted);
      if (problems.length > 0) throw new Error(problems.join("\n"));
      if (actions.length === 0) return;
      await runFirst();
    }
    throw new Error("the add-ons did not settle");
  }

  return { plan, apply, events };
}
