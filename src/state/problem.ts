import { exitStatus, KeeladmError, RefusedError } from "../errors.ts";
import type { Cluster } from "../spec/cluster.ts";

export interface Problem {
  /** The node's name, or the host's address where that is not known. */
  readonly host?: string | undefined;
  /** Where SSH reaches the host, if the name alone may not tell. */
  readonly address?: string | undefined;
  readonly message: string;
  readonly hint?: string | undefined;
  /** Going on could harm a cluster, this one or another. */
  readonly unsafe?: boolean;
}

/** All that was found wrong, on every host. */
export class ProblemsError extends KeeladmError {
  override readonly name: string = "ProblemsError";
  override readonly exitStatus: number;
  readonly problems: readonly Problem[];

  constructor(headline: string, problems: readonly Problem[]) {
    const hints = [...new Set(problems.flatMap(({ hint }) => hint ?? []))];
    super(
      [headline, ...problems.map((problem) => `  ${describeProblem(problem).replaceAll("\n", "\n  ")}`)].join("\n"),
      { hint: hints.join("\n") || undefined },
    );
    this.exitStatus = problems.some(({ unsafe }) => unsafe) ? exitStatus.refused : exitStatus.failed;
    this.problems = problems;
  }
}

export function describeProblem({ host, address = host, message }: Problem): string {
  return host === undefined ? message : `${host}${address === host ? "" : ` (${address})`}: ${message}`;
}

export function stopFor(problems: readonly Problem[]): void {
  if (problems.length > 0)
    throw new ProblemsError(
      `${problems.length === 1 ? "a problem stops" : `${problems.length} problems stop`} this run:`,
      problems,
    );
}

/** For a `catch` while observing, so that a plan reports the failure with all others. A bug is thrown on. */
export function asProblem(error: unknown): Problem {
  if (!(error instanceof KeeladmError)) throw error;
  return { message: error.message, hint: error.hint, unsafe: error instanceof RefusedError };
}

export const problemOf = (host: string | undefined, error: KeeladmError): Problem => ({
  host,
  message: error.message,
  hint: error.hint ?? "Fix the cause and run the command again: it carries on from here.",
  ...(error instanceof RefusedError && { unsafe: true }),
});

export const notCreated = ({ name }: Cluster): Problem => ({
  message: `the cluster ${name} does not exist yet`,
  hint: "`keeladm apply` creates it.",
});
