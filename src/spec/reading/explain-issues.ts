import { isIPv6 } from "node:net";
import { distance } from "fastest-levenshtein";
import type * as z from "zod";
import { emptyFlag, formatPath, quoted, secretRule, type Finding, type Path } from "../file-error.ts";
import { quoteBrackets, specialSpace } from "../syntax.ts";

type Issue = z.core.$ZodIssue;

const secretKeys = new Set<unknown>(["accessKey", "secretKey", "password", "sudoPassword"]);
const secretSources = ["fromEnv", "fromFile"];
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
  // Under `configuration` the keys are another program's, which takes no fromEnv.
  if (secretKeys.has(path.at(-1)) && !path.includes("configuration"))
    return misspeltSource(issue.input, path) ?? finding(` ${secretRule}`);
  if (issue.code !== "custom" && issue.input === undefined) {
    return finding(path.at(-2) === "extraArgs" ? emptyFlag : " is missing");
  }
  switch (issue.code) {
    case "unrecognized_keys":
      return issue.keys
        .filter((key) => !isRestOfPassword(key, issue.input))
        .map((key) => unknownKey(path, key, issue.message.split(" ")));
    case "invalid_union": {
      if (isUnquotedIpv6(issue.input)) return finding(`: ${quoteBrackets}`);
      const rightShape = issue.errors.find((branch) => !isWrongShape(branch));
      return rightShape ? explainIssues(rightShape, path) : finding(` cannot be ${shapeOf(issue.input)}`);
    }
    case "invalid_key":
      return explainIssues(issue.issues, path).map((inner) => ({ ...inner, atKey: true }));
    case "invalid_type":
      return finding(` must be ${typeNames[issue.expected] ?? "text"}, not ${shapeOf(issue.input)}`);
    case "invalid_value":
      return finding(unknownChoice(issue.input, issue.values.map(String)));
    case "too_small":
      return finding(" cannot be empty");
    case "too_big":
      return finding(` takes at most ${issue.maximum} items`);
    default:
      return finding(`: ${issue.message}`);
  }
}

/** Only a near miss is quoted, since anything else in this place may be the secret. */
function misspeltSource(input: unknown, path: Path): Finding[] | undefined {
  const keys = typeof input === "object" && input !== null ? Object.keys(input) : [];
  const misspelt = keys.find((key) => !secretSources.includes(key) && closest(key, secretSources));
  return misspelt === undefined ? undefined : [unknownKey(path, misspelt, secretSources)];
}

/** Between braces, a password with a comma in it falls apart into keys with no value. It is reported by itself. */
function isRestOfPassword(key: string, mapping: Record<string, unknown> = {}): boolean {
  const password = mapping.sudoPassword ?? mapping.password;
  return mapping[key] === undefined && password !== undefined && typeof password !== "object";
}

function isUnquotedIpv6(input: unknown): boolean {
  return Array.isArray(input) && typeof input[0] === "string" && isIPv6(input[0]);
}

function isWrongShape(branch: readonly Issue[]): boolean {
  return branch.some(
    (issue) =>
      issue.path.length === 0 &&
      (issue.code === "invalid_type" || (issue.code === "invalid_union" && issue.errors.every(isWrongShape))),
  );
}

export function shapeOf(value: unknown): string {
  if (value === null) return "empty";
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" ? "a mapping" : "a single value";
}

export function unknownChoice(given: unknown, known: readonly string[]): string {
  if (typeof given === "object") return ` cannot be ${shapeOf(given)}`;
  return `: ${quoted(given)} is not known; ${advise(typeof given === "string" ? given : quoted(given), known)}`;
}

export function unknownKey(parent: Path, key: string, known: readonly string[]): Finding {
  const place = parent.length > 0 ? ` in ${formatPath(parent)}` : "";
  // A key that has run into its value may have run into a password.
  const shown = quoted(key.replace(/(?<=\S[:=\s]).+/s, "…"));
  const message = `unknown key ${shown}${place}; ${adviseOnKey(key, known)}`;
  return { path: [...parent, key], atKey: true, message };
}

function adviseOnKey(key: string, known: readonly string[]): string {
  if (/[^\S ]|\p{Cf}/u.test(key)) return `it ${specialSpace}`;
  if (/[:=]/.test(key)) return "write a colon and a space between a key and its value";
  if (key === "password" && known.includes("ssh")) return "for a login, use ssh.password; for sudo, ssh.sudoPassword";
  return advise(key, known);
}

function advise(given: string, known: readonly string[]): string {
  const suggestion = closest(given, known);
  if (suggestion !== undefined) return `did you mean ${quoted(suggestion)}?`;
  return known.length > 40 ? "no known one is like it" : `use one of: ${known.join(", ")}`;
}

function closest(given: string, known: readonly string[]): string | undefined {
  const away = (candidate: string): number => distance(given.slice(0, 64).toLowerCase(), candidate.toLowerCase());
  return known
    .filter((candidate) => away(candidate) <= Math.max(2, candidate.length / 3))
    .sort((a, b) => away(a) - away(b))[0];
}
