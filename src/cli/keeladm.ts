#!/usr/bin/env node
import { createRequire } from "node:module";
import { inspect, parseArgs } from "node:util";
import { CommanderError } from "@commander-js/extra-typings";
import { exitStatus, hasCode, KeeladmError, messageOf } from "../errors.ts";
import { redact } from "../redact.ts";
import { ClusterFileError } from "../spec/file-error.ts";
import { ProblemsError, type Problem } from "../state/problem.ts";
import { printFailure, say, styled } from "./output.ts";
import { createProgram } from "./program.ts";

/** Returns the exit status. */
function report(error: unknown, verbose: boolean): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : exitStatus.usage;
  // Editors and CI systems link a line that starts with a position.
  if (!(error instanceof ClusterFileError)) process.stderr.write(`${styled("red", "error:")} `);
  say(messageOf(error));
  if (error instanceof KeeladmError && error.hint) say(error.hint);
  if (verbose) say(redact(inspect(error, { depth: 3 })));
  return error instanceof KeeladmError ? error.exitStatus : exitStatus.failed;
}

function problemsIn(error: unknown): readonly Problem[] {
  if (error instanceof ProblemsError || error instanceof ClusterFileError) return error.problems;
  const message = messageOf(error).replace(/^error: /, "");
  return [{ message, hint: error instanceof KeeladmError ? error.hint : undefined }];
}

/** A command line that is wrong has no parsed flags, and must fail in the format that it asks for too. */
function asksForJson(args: readonly string[]): boolean {
  const options = { output: { type: "string", short: "o" } } as const;
  return parseArgs({ args: [...args], options, strict: false }).values.output === "json";
}

const interruption = new AbortController();
// A second signal finds no handler, and ends the process at once.
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(name, () => interruption.abort());
// A reader such as `head` may leave early.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    if (!hasCode(error, "EPIPE") && !hasCode(error, "EIO")) throw error;
  });
}

const { version } = createRequire(import.meta.url)("#package") as { version: string };
try {
  await createProgram(version, interruption.signal).parseAsync();
} catch (error) {
  const { aborted } = interruption.signal;
  const next = process.argv.some((word) => /^--plan(=|$)/.test(word)) ? "A new plan" : "Running the command again";
  const interrupted = `Interrupted. ${next} carries on from here.`;
  if (aborted) say(interrupted);
  process.exitCode = aborted ? exitStatus.interrupted : report(error, process.argv.includes("--verbose"));
  if (process.exitCode !== 0 && asksForJson(process.argv.slice(2)))
    printFailure(aborted ? [{ message: interrupted }] : problemsIn(error));
}
