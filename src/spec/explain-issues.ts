import { distance } from "fastest-levenshtein";
import type * as z from "zod";
import { formatPath, quoted, type Finding, type Path } from "./file-error.ts";

type Issue = z.core.$ZodIssue;

const secretKeys = new Set<unknown>(["sudoPassword"]);
const typeNames: Record<string, string> = { object: "a mapping", record: "a mapping", array: "a list" };

/** Rewrites the schema's issues in the words of the file. They must have been made with `reportInput`. */
export function explainIssues(issues: readonly Issue[], parent: Path = []): Finding[] {
  // A misspelt key is also a missing one, and once is enough to say so.
  const misspelt = new Set(
    issues.flatMap((issue) =>
      issue.code === "unrecognized_keys"
        ? issue.keys.map((key) => [...issue.path, closest(key, issue.message.split(" "))].join("."))
        : [],
    ),
  );
  return issues
    .filter((issue) => issue.input !== undefined || !misspelt.has(issue.path.join(".")))
    .flatMap((issue) => explain(issue, [...parent, ...issue.path.filter((step) => typeof step !== "symbol")]));
}

function explain(issue: Issue, path: Path): Finding[] {
  const subject = formatPath(path) || "the file";
  const finding = (message: string): Finding[] => [{ path, message: `${subject}${message}` }];
  if (secretKeys.has(path.at(-1)))
    return finding(" must be {fromEnv: NAME} or {fromFile: PATH}, never the secret itself");
  if (issue.code !== "custom" && issue.input === undefined) return finding(" is missing");
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys.map((key) => unknownKey(path, key, issue.message.split(" ")));
    case "invalid_union": {
      const rightShape = issue.errors.find((branch) => !isWrongShape(branch));
      return rightShape ? explainIssues(rightShape, path) : finding(` cannot be ${shapeOf(issue.input)}`);
    }
    case "invalid_key":
      return explainIssues(issue.issues, path).map((inner) => ({ ...inner, atKey: true }));
    case "invalid_type":
      return finding(` must be ${typeNames[issue.expected] ?? "text"}, not ${shapeOf(issue.input)}`);
    case "invalid_value":
      return finding(`: ${quoted(issue.input)} is not known; ${advise(String(issue.input), issue.values.map(String))}`);
    case "too_small":
      return finding(" cannot be empty");
    case "too_big":
      return finding(` takes at most ${issue.maximum} items`);
    default:
      return finding(`: ${issue.message}`);
  }
}

function isWrongShape(branch: readonly Issue[]): boolean {
  return branch.some(
    (issue) =>
      issue.path.length === 0 &&
      (issue.code === "invalid_type" || (issue.code === "invalid_union" && issue.errors.every(isWrongShape))),
  );
}

function shapeOf(value: unknown): string {
  if (value === null) return "empty";
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" ? "a mapping" : "a single value";
}

function unknownKey(parent: Path, key: string, known: readonly string[]): Finding {
  const place = parent.length > 0 ? ` in ${formatPath(parent)}` : "";
  // Pasted from a web page, an indentation can be made of characters that look like spaces and are not.
  const advice = /[^\S ]/.test(key) ? "it holds a special space character; retype its spaces" : advise(key, known);
  return { path: [...parent, key], atKey: true, message: `unknown key ${quoted(key)}${place}; ${advice}` };
}

function advise(given: string, known: readonly string[]): string {
  const suggestion = closest(given, known);
  return suggestion === undefined ? `use one of: ${known.join(", ")}` : `did you mean ${quoted(suggestion)}?`;
}

function closest(given: string, known: readonly string[]): string | undefined {
  const away = (candidate: string): number => distance(given.slice(0, 64).toLowerCase(), candidate.toLowerCase());
  return known
    .filter((candidate) => away(candidate) <= Math.max(2, candidate.length / 3))
    .sort((a, b) => away(a) - away(b))[0];
}
