import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { start, succeeding } from "../../e2e/support/cli.ts";
import { installPackages } from "./debian.ts";

export const sourceOf = (name) => fileURLToPath(new URL(`../programs/${name}`, import.meta.url));
export const builtFile = (name) => fileURLToPath(new URL(`../../../dist/faketime/${name}`, import.meta.url));

/** Off x86-64 Linux there is nothing to run. In CI that is a failure. */
export const cannotShift = !existsSync(builtFile("preload.so")) && process.env.CI !== "true";

const recipes = {
  clocks: (out) => ["cc", sourceOf("clocks.c"), "-o", out],
  "clocks-musl": (out) => ["musl-gcc", sourceOf("clocks.c"), "-o", out],
  "clocks-static": (out) => ["cc", "-static", sourceOf("clocks.c"), "-o", out],
  "clocks-static-musl": (out) => ["musl-gcc", "-static", sourceOf("clocks.c"), "-o", out],
  waits: (out) => ["cc", "-pthread", sourceOf("waits.c"), "-o", out],
  "waits-musl": (out) => ["musl-gcc", sourceOf("waits.c"), "-o", out],
  "waits-static": (out) => ["cc", "-static", "-pthread", sourceOf("waits.c"), "-o", out],
  "waits-static-musl": (out) => ["musl-gcc", "-static", sourceOf("waits.c"), "-o", out],
  "sample-cc": (out) => ["c++", "-pthread", sourceOf("sample.cc"), "-o", out],
  "sample-go": (out) => ["go", "build", "-o", out, sourceOf("sample.go")],
  "both-go": (out) => ["go", "build", "-o", out, sourceOf("both.go")],
  "Sample.class": (out) => ["javac", "-d", join(out, ".."), sourceOf("Sample.java")],
};

/** Compiles the named programs, or all, into `folder`. */
export async function compilePrograms(folder, names = Object.keys(recipes)) {
  const java = existsSync("/usr/bin/javac") ? [] : ["default-jdk-headless"];
  installPackages("g++", "musl-tools", "golang-go", "python3", ...java);
  for (const name of names) {
    const [compiler, ...args] = recipes[name](join(folder, name));
    await succeeding(start(compiler, args, { env: { GOPROXY: "off", GOTOOLCHAIN: "local" } }).done);
  }
}
