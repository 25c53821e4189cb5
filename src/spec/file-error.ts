import { UsageError } from "../errors.ts";
import { limits } from "./limits.ts";

export interface FileProblem {
  readonly file: string;
  readonly line: number;
  readonly column: number;
  readonly message: string;
}

export type Path = readonly (string | number)[];

/** A problem that is known by its place in the document, before that is turned into a line and a column. */
export interface Finding {
  readonly path: Path;
  readonly message: string;
  /** Points at the key rather than at its value. */
  readonly atKey?: boolean;
  /** It stops nothing. */
  readonly warns?: boolean;
}

/** A finding whose message starts with its place. `words` go on from there, with their own space or colon. */
export const findingAt = (path: Path, words: string, more?: Pick<Finding, "atKey" | "warns">): Finding => ({
  path,
  message: `${formatPath(path)}${words}`,
  ...more,
});

export const emptyFlag = ' has no value; write one, or "" for the empty text';
export const secretRule = "must be {fromEnv: NAME} or {fromFile: PATH}, never the secret itself";

export class ClusterFileError extends UsageError {
  override readonly name: string = "ClusterFileError";
  readonly problems: readonly FileProblem[];

  constructor(problems: readonly FileProblem[]) {
    const inOrder = problems.toSorted((a, b) => a.line - b.line || a.column - b.column);
    const lines = inOrder.slice(0, limits.problemsShown).map(formatProblem);
    if (inOrder.length > lines.length) lines.push(`and ${inOrder.length - lines.length} more`);
    super(lines.join("\n"));
    this.problems = inOrder;
  }
}

/** For a file that was generated from flags, which the user has never seen. */
export function withoutPositions({ problems }: ClusterFileError): UsageError {
  return new UsageError(problems.map(({ message }) => message.replace(/^spec\S*: |; the first is .*/g, "")).join("\n"));
}

export function formatProblem({ file, line, column, message }: FileProblem): string {
  return `${file}:${line}:${column}: ${message}`;
}

export function formatPath(path: Path): string {
  const steps = path.map((step) =>
    typeof step === "string" && /^[\w$./-]{1,80}$/.test(step) ? `.${step}` : `[${quoted(step)}]`,
  );
  return steps.join("").replace(/^\./, "");
}

/** Shows a user's value with its control characters escaped, and not at any length. */
export function quoted(value: unknown): string {
  const text = JSON.stringify(value);
  return text.length > 80 ? `${text.slice(0, 80)}…` : text;
}
