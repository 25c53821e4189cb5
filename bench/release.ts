import { releasedProgram } from "../test/e2e/support/release.ts";

/** The last release's command line, if `--release` asks to have it measured too. */
export const release = process.argv.includes("--release") ? await releasedProgram() : undefined;

/** Each build to measure, by its name. `undefined` stands for this checkout's. */
export const builds = [...(release ? [["release", release]] : []), ["now", undefined]];
