// `apply`'s loop, run once for each minor version between the cluster's and the file's.
import { impactOf } from "../../engine/change.ts";
import { Consent } from "../../engine/consent.ts";
import type { Convergence } from "../../engine/converge.ts";
import type { Driver } from "../../engine/driver.ts";
import { planOf } from "../../engine/plan.ts";
import { reconcile, type ReconcileOptions } from "../../engine/reconcile.ts";
import type { Resource, Resources, Workflow } from "../../engine/resource.ts";
import { schedule } from "../../engine/schedule.ts";
import type { Schedule, ScheduledChange } from "../../engine/stage.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { stopFor } from "../../state/problem.ts";
import { isSummarisedBy, laterStepChecks, summaryOf } from "./later-steps.ts";
import { removedApis } from "./removed-apis.ts";
import { routeOf, stateAt } from "./route.ts";

const isAddons = ({ name }: Resource): boolean => name === "addons";
const nothing: Schedule = { stages: [], problems: [], unreachable: [], warnings: [] };

/** Where a run is on its route. The route is chosen once, from what the run first observes, so a killed run's next finds its own. */
class Progress {
  #route: readonly string[] | undefined;
  #index = 0;

  get later(): readonly string[] {
    return this.#route?.slice(this.#index + 1) ?? [];
  }

  get version(): string | undefined {
    return this.#route?.[this.#index];
  }

  advance(): void {
    this.#index++;
  }

  /** It comes first, so that every other resource sees a file with the present step's version. */
  readonly resource: Resource = {
    name: "upgrade",
    observe: async (observed, context) => {
      this.#route ??= routeOf(observed);
      const state = stateAt(observed, this.version ?? observed.cluster.kubernetes.version);
      await laterStepChecks(this.later).observe?.(state, context);
      return state;
    },
    diff: (state, hasRun) => (this.later.length > 0 ? laterStepChecks(this.later).diff(state, hasRun) : {}),
  };

  /** The file's add-ons are written for its version, and may need an API that only that has. */
  deferringAddons(resources: Resources): Resources {
    const deferred = (resource: Resource): Resource =>
      isAddons(resource)
        ? { ...resource, diff: (state, hasRun) => (this.later.length > 0 ? {} : resource.diff(state, hasRun)) }
        : resource;
    return resources.map((group) => [group].flat().map(deferred));
  }

  /** The present step's schedule, and after it all else that the run will do. */
  withLaterSteps(planned: Schedule, state: ClusterState, resources: Resources): Schedule {
    const { version = "", later } = this;
    const last = later.at(-1);
    if (!last) return planned;
    const summaries = later.map((to, index) => [summaryOf(state, later[index - 1] ?? version, to)]);
    const addons = schedule(resources.flat().filter(isAddons), stateAt(state, last), {
      seconds: 0,
      deleteUnmanagedPods: false,
    });
    return {
      ...planned,
      stages: [...planned.stages, ...summaries, ...addons.stages],
      problems: addons.problems,
      warnings: [...new Set([...planned.warnings, ...addons.warnings])],
    };
  }

  /** After the first step, a change that only takes the cluster to the step's version is agreed to by that step's summary. */
  asAgreed(planned: Schedule, state: ClusterState): Schedule {
    const [from, to] = [this.#route?.[this.#index - 1], this.version];
    if (!from || !to) return planned;
    const summary = summaryOf(state, from, to);
    const agreed = (change: ScheduledChange): ScheduledChange => (isSummarisedBy(summary, change) ? summary : change);
    return { ...planned, stages: planned.stages.map((stage) => stage.map(agreed)) };
  }
}

/** Like `reconcile`, with one plan and one consent for the whole way. No step begins until the last has left nothing to do. */
export async function reconcileInSteps(
  driver: Driver,
  workflow: Workflow,
  options: ReconcileOptions,
): Promise<Convergence> {
  const [progress, consent] = [new Progress(), new Consent()];
  const resources = [removedApis(), progress.resource, ...progress.deferringAddons(workflow.resources)];
  let [shown, agreed]: [Schedule, Schedule] = [nothing, nothing];
  const review: ReconcileOptions["review"] = (planned, state) => {
    shown = progress.withLaterSteps(planned, state, workflow.resources);
    stopFor(shown.problems);
    agreed = progress.asAgreed(shown, state);
    return options.review?.(agreed, state);
  };
  const confirm = async (): Promise<boolean> => {
    const changes = agreed.stages.flat();
    if (changes.every((change) => !impactOf(change) || consent.covers(change))) return true;
    if (!(await options.confirm?.(planOf(shown)))) return false;
    consent.add([...changes, ...shown.stages.flat()]);
    return true;
  };

  for (let done: Convergence["actions"] = []; ; progress.advance()) {
    const result = await reconcile(driver, { ...workflow, resources }, { ...options, review, confirm });
    if (options.dryRun) return { ...result, ...planOf(shown) };
    done = [...done, ...result.actions];
    const [next] = progress.later;
    if (!next) return { ...result, actions: done };
    if (result.failures.length > 0) {
      const stopped = `the upgrade has stopped at ${progress.version}; the next \`apply\` goes on to ${next}`;
      return { ...result, actions: done, warnings: [...result.warnings, stopped] };
    }
    driver.emit({ type: "note", text: `the cluster runs ${progress.version}, and goes on to ${next}` });
  }
}
