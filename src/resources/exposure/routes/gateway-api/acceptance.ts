import { conditionsFor, parentName, type Condition, type Route } from "./route.ts";

export interface Objection {
  readonly text: string;
  /** The controller has said no, which more time is unlikely to change. */
  readonly rejected: boolean;
}

/** Why the route carries no traffic yet, in its controller's words. */
export function objectionTo(route: Route): Objection | undefined {
  const [parent] = route.spec?.parentRefs ?? [];
  if (!parent) return { text: "it names no Gateway", rejected: true };
  const conditions = conditionsFor(route, parent);
  const accepted = conditions.find(({ type }) => type === "Accepted");
  if (!accepted) {
    const text = `no controller has answered; is the one for Gateway ${parentName(route, parent)} running, with TLSRoutes on?`;
    return { text, rejected: false };
  }
  if (accepted.status !== "True")
    return { text: explain(accepted), rejected: accepted.status === "False" && accepted.reason !== "Pending" };
  const unresolved = conditions.find(({ type, status }) => type === "ResolvedRefs" && status === "False");
  return unresolved && { text: explain(unresolved), rejected: false };
}

const explain = ({ type, status, reason, message }: Condition): string =>
  [reason || `${type} is ${status}`, message].filter(Boolean).join(": ");
