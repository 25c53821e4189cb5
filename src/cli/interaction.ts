import type { RunOptions } from "../engine/events.ts";
import { detailsOf, type Plan } from "../engine/plan.ts";
import { RefusedError } from "../errors.ts";
import type { Invocation } from "./invocation.ts";
import { say, table, warn } from "./output.ts";
import { Progress } from "./progress.ts";
import { ask, canAsk } from "./prompt.ts";

export interface ConsentFlags {
  readonly dryRun?: boolean | undefined;
  readonly yes?: boolean | undefined;
  readonly confirm?: string | undefined;
}

export interface Interaction extends RunOptions {
  /** Shows a plan, and gets the user's consent from the flags or from the terminal. */
  readonly confirmFor: (cluster: string, consent: ConsentFlags) => (plan: Plan) => Promise<boolean>;
}

/** A line for each action, and below it one for each value that it changes, and for what it restarts and destroys. */
export function formatPlan({ actions }: Pick<Plan, "actions">): string {
  const rows = actions.map(({ impact, node = "", kind, summary }) => [
    impact === "remove" ? "-" : impact === "restart" ? "~" : "+",
    node,
    kind,
    summary.replaceAll("\n", " "),
  ]);
  const headings = table(rows).split("\n");
  return actions
    .flatMap((action, index) => [headings[index], ...detailsOf(action).map((line) => `    ${line}`)])
    .join("\n");
}

/** Runs an operation with its progress on standard error and its questions on the terminal. */
export async function interactively<T>(
  { signal, verbose = false, concurrency }: Invocation,
  work: (interaction: Interaction) => Promise<T>,
): Promise<T> {
  const progress = await Progress.open(verbose);
  const warned = new Set<string>();
  const isNew = (text: string): boolean => !warned.has(text) && Boolean(warned.add(text));
  const askSudoPassword = async (host: string): Promise<string | undefined> => {
    progress.pause();
    return canAsk() ? (await ask(`sudo password for ${host}: `, signal, { hidden: true })) || undefined : undefined;
  };
  const confirmFor: Interaction["confirmFor"] = (cluster, consent) => {
    if (consent.confirm !== undefined && consent.confirm !== cluster)
      throw new RefusedError(`--confirm names ${consent.confirm}, but this cluster is ${cluster}`);
    return async (plan) => {
      progress.pause();
      say(`Plan for ${cluster}:\n${formatPlan(plan)}`);
      // Whoever is asked should know these first. They are not said again at the end.
      for (const text of plan.warnings.filter(isNew)) warn(text);
      return getConsent(plan, cluster, consent, signal);
    };
  };
  try {
    return await work({
      signal,
      verbose,
      concurrency,
      askSudoPassword,
      confirmFor,
      onProgress(event) {
        if (event.type !== "warning" || isNew(event.text)) progress.show(event);
      },
    });
  } finally {
    progress.pause();
  }
}

async function getConsent(
  { largeRemoval }: Plan,
  cluster: string,
  { yes, confirm }: ConsentFlags,
  signal: AbortSignal,
): Promise<boolean> {
  if (largeRemoval && confirm === undefined) {
    const hint = `If that is meant, add ${yes || canAsk() ? "" : "--yes "}--confirm ${cluster}`;
    throw new RefusedError(
      "the plan removes a control plane, a whole pool or over a third of the nodes, or destroys a volume or an add-on's data",
      { hint },
    );
  }
  if (yes) return true;
  if (!canAsk())
    throw new RefusedError("the plan restarts or removes something, and there is no terminal to ask on", {
      hint: "Add --yes to go ahead.",
    });
  return /^y(es)?$/i.test((await ask("Go ahead? [y/N] ", signal)).trim());
}
