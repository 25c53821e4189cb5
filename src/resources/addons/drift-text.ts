import type { Manifest } from "../../clients/kube/objects.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import { redact, redactValue } from "../../redact.ts";
import { isSecret } from "./drift-rules.ts";
import { valueAt, type Edit, type Path } from "./edits.ts";

const longestValue = 80;
const longestReason = 300;

/** On one line, and with nothing that a terminal would act on. */
function printable(text: string, length: number): string {
  const cut = text.length > length ? `${text.slice(0, length)}…` : text;
  return cut.replaceAll("\n", "\\n").replace(/\p{Cc}/gu, " ");
}

function describePath(path: Path): string {
  const steps = path.map((step) => {
    if (typeof step === "string") return `.${step}`;
    return `[${typeof step === "number" ? step : Object.values(step).join("/")}]`;
  });
  return printable(steps.join("").slice(1), longestReason);
}

function textOf(value: unknown): string {
  if (typeof value === "string") return value;
  // As on a command line, where a flag's name gives its value away as a secret.
  if (Array.isArray(value) && value.every((item) => typeof item === "string")) return `[ ${value.join(" ")} ]`;
  return JSON.stringify(value);
}

/** An edit in words that are safe to print. */
export function differenceOf(manifest: Manifest, stored: Manifest, { path, live, wanted }: Edit): Difference {
  const field = path.findLast((step) => typeof step === "string") ?? "";
  const show = (object: Manifest, value: unknown, ifSecret: string): string | undefined => {
    if (value === undefined || value === null) return undefined;
    if (isSecret(object)) return ifSecret;
    // A switch such as `automountServiceAccountToken` only has the name of a secret.
    if (typeof value === "boolean") return `${value}`;
    const variable = field === "value" ? valueAt(object, [...path.slice(0, -1), "name"]) : undefined;
    return redactValue(typeof variable === "string" ? variable : field, textOf(value));
  };
  const [from, to] = [show(stored, live, "(another value)"), show(manifest, wanted, "(the add-on's value)")];
  // Long values are shown from shortly before the place where they part.
  let shared = 0;
  while (from && to && shared < from.length && from[shared] === to[shared]) shared++;
  const start = shared > longestValue / 2 && from !== to ? shared - longestValue / 4 : 0;
  const shorten = (text: string | undefined): string | undefined =>
    text && printable(start > 0 ? `…${text.slice(start)}` : text, longestValue);
  return { path: describePath(path), from: shorten(from), to: shorten(to) };
}

/** The server quotes the values that it refuses, up to a whole pod template with its variables. */
export function describeRefusal(manifest: Manifest, message: string): string {
  const [, answer = "", reason = message] = /^(.* answered \d+) to \S+ \S+: (.*)/s.exec(message) ?? [];
  if (isSecret(manifest) && answer) return reason.includes("immutable") ? `${answer}: it is immutable` : answer;
  return printable(redact(reason.replace(/Invalid value: .*: |\n.*/gs, "")).trim(), longestReason);
}
