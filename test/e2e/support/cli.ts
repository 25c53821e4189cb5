import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { packages, scratchFolder } from "./machine.ts";

export const cliPath = fileURLToPath(new URL("../../../dist/cli/keeladm.js", import.meta.url));

/** Starts a program, under the command `within` if there is one. `done` never rejects, and `printed` settles once its output matches. */
export function start(program, args, { env = {}, input = "", cwd, within = [] } = {}) {
  const [first, ...rest] = [...within, program, ...args];
  const child = spawn(first, rest, { env: { ...process.env, ...env }, cwd });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (chunk) => (output[name] += chunk));
  child.stdin.on("error", () => {}).end(input);
  const done = once(child, "close").then(([status]) => ({ status, ...output }));
  const printed = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const found = pattern.exec(output.stdout + output.stderr);
        if (!found) return;
        for (const name of ["stdout", "stderr"]) child[name].off("data", look);
        resolve(found);
      };
      for (const name of ["stdout", "stderr"]) child[name].on("data", look);
      look();
      void done.then(() =>
        reject(new Error(`it ended without printing ${pattern}:\n${output.stdout}${output.stderr}`)),
      );
    });
  return { child, done, printed };
}

export async function succeeding(done) {
  const result = await done;
  if (result.status !== 0) throw new Error(`exit status ${result.status}:\n${result.stdout}${result.stderr}`);
  return result;
}

/** The built command line, with `common` arguments such as `-f FILE` put before any `--`. */
export function keeladmWith(common = [], defaults = {}, program = cliPath) {
  const launch = (args, options = {}) => {
    const end = args.includes("--") ? args.indexOf("--") : args.length;
    return start(process.execPath, [program, ...args.toSpliced(end, 0, ...common)], { ...defaults, ...options });
  };
  const ok = (...args) => succeeding(launch(args).done);
  return {
    launch,
    within: defaults.within,
    ok,
    attempt: (...args) => launch(args).done,
    json: async (...args) => JSON.parse((await ok(args[0], ...args.slice(1), "-o", "json")).stdout),
    /** Runs a line of shell on a node. */
    sh: async (node, line) => (await ok("exec", "--node", node, "--", "bash", "-euc", line)).stdout.trim(),
  };
}

/** Stock kubectl, on the text of a kubeconfig. */
export async function kubectlWith(kubeconfig, within) {
  const folder = scratchFolder();
  writeFileSync(join(folder, "config"), kubeconfig);
  const program = join((await packages()).programs, "kubectl");
  const flags = ["--kubeconfig", join(folder, "config"), "--cache-dir", folder];
  const attempt = (args, input = "") => start(program, [...flags, ...args], { input, within }).done;
  const ok = async (...args) => (await succeeding(attempt(args))).stdout.trim();
  return {
    ok,
    launch: (...args) => start(program, [...flags, ...args], { within }),
    attempt: (...args) => attempt(args),
    pipe: (input, ...args) => attempt(args, input),
    json: async (...args) => JSON.parse(await ok(...args, "-o", "json")),
    apply: (...items) =>
      succeeding(attempt(["apply", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }))),
  };
}

export const kubectlFor = async (keeladm, ...flags) =>
  kubectlWith((await keeladm.ok("kubeconfig", ...flags)).stdout, keeladm.within);
