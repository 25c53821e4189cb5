// A schedule as users see it.
import { describePrintable, printableDifference } from "../kubeadm/differences.ts";
import { shortList } from "../short-list.ts";
import type { Problem } from "../state/problem.ts";
import type { Action } from "./action.ts";
import { impactOf } from "./change.ts";
import type { Schedule, ScheduledChange } from "./stage.ts";

export interface Plan {
  /** In the order in which they would start. */
  readonly actions: readonly Action[];
  readonly warnings: readonly string[];
  /** Hosts that did not answer, and would be passed over. */
  readonly unreachable: readonly Problem[];
  /** It removes a control plane, a whole pool or over a third of the nodes, or destroys a volume or an add-on's data. */
  readonly largeRemoval: boolean;
}

export function detailsOf({ values, restarts, destroys }: Pick<Action, "values" | "restarts" | "destroys">): string[] {
  return [
    ...values.map(describePrintable),
    ...(restarts.length > 0 ? [`restarts ${restarts.join(", ")}`] : []),
    ...(destroys.length > 0 ? [`destroys ${shortList(destroys)}`] : []),
  ];
}

export function actionOf(change: ScheduledChange): Action {
  const {
    kind,
    resource,
    node,
    subject,
    reason: summary,
    values = [],
    restarts = [],
    destroys = [],
    discards = [],
  } = change;
  const details = { values: values.map(printableDifference), restarts, destroys: [...destroys, ...discards] };
  const impact = impactOf(change);
  return {
    kind,
    resource,
    ...(node !== undefined && { node }),
    ...(subject !== undefined && { subject }),
    summary,
    reason: [summary, ...detailsOf(details)].join("; "),
    ...details,
    ...(impact && { impact }),
  };
}

export function planOf({ stages, warnings, unreachable }: Schedule): Plan {
  const changes = stages.flat();
  return { actions: changes.map(actionOf), warnings, unreachable, largeRemoval: changes.some(({ large }) => large) };
}
