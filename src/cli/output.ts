import { styleText } from "node:util";
import type { Problem } from "../state/problem.ts";

export type Format = "text" | "json";
type Style = Parameters<typeof styleText>[0];

/** Hosts and files supply parts of what is shown, and must not be able to move the cursor or retitle the terminal. */
export const printable = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");

export const isLive = (): boolean => process.stderr.isTTY && process.env.TERM !== "dumb";

/** For standard error. */
export function styled(style: Style, text: string): string {
  return isLive() && !process.env.NO_COLOR ? styleText(style, text, { validateStream: false }) : text;
}

let hasPrinted = false;

export function print(text: string): void {
  hasPrinted = true;
  process.stdout.write(`${printable(text)}\n`);
}

export function say(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export const warningLine = (text: string): string => `${styled("yellow", "warning:")} ${printable(text)}`;

export function warn(text: string): void {
  process.stderr.write(`${warningLine(text)}\n`);
}

export function printResult(format: Format, result: unknown, text: () => string): void {
  print(format === "json" ? asJson(result) : text());
}

/** With `-o json`, standard output is one JSON value whatever the exit status. */
export function printFailure(problems: readonly Problem[]): void {
  if (!hasPrinted) print(asJson({ problems }));
}

function asJson(result: unknown): string {
  const withNode = (problem: Partial<Problem>): object =>
    problem.host === undefined ? problem : { node: problem.host, ...problem };
  const replacer = (key: string, value: unknown): unknown =>
    ["problems", "unreachable"].includes(key) && Array.isArray(value) ? value.map(withNode) : value;
  return JSON.stringify(result, replacer, 2).replace(
    /[\u007f-\u009f]/g,
    (control) => `\\u00${control.charCodeAt(0).toString(16)}`,
  );
}

export function table(rows: readonly (readonly string[])[]): string {
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
