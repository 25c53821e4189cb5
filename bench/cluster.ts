// Measures keeladm beside a baseline at each contest. `--only create,idle` chooses, and `--traces FOLDER` keeps each run's
// trace. With `--release`, the baseline is keeladm's last release. Each round is saved as it ends, and `--resume` goes on from those.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import writeFileAtomic from "write-file-atomic";
import { contests, current } from "./contests.ts";
import { median } from "./measure.ts";
import { release } from "./release.ts";

const { values } = parseArgs({
  options: {
    json: { type: "boolean" },
    release: { type: "boolean" },
    resume: { type: "boolean" },
    runs: { type: "string", default: "3" },
    only: { type: "string", default: Object.keys(contests).join() },
    traces: { type: "string" },
  },
});
const names = values.only.split(",");
const unknown = names.find((name) => !Object.hasOwn(contests, name));
if (unknown !== undefined) throw new Error(`${unknown} is not one of ${Object.keys(contests).join(", ")}`);

const folder = "node_modules/.cache/bench-results";
const pathOf = (name) => join(folder, `${name}${release ? "-release" : ""}.json`);
const commit = execFileSync("git", ["describe", "--always", "--dirty"], { encoding: "utf8" }).trim();
for (const made of [folder, values.traces ?? folder]) mkdirSync(made, { recursive: true });
// All at once, so that `--resume` never takes an earlier run's rounds for those of an interrupted one.
if (!values.resume) for (const name of names) rmSync(pathOf(name), { force: true });

const rounded = (value) => Number(value.toPrecision(3));
const results = {};
for (const name of names) {
  const runs = existsSync(pathOf(name)) ? JSON.parse(readFileSync(pathOf(name), "utf8")) : [];
  for (let round = runs.length + 1; round <= Number(values.runs); round++) {
    Object.assign(current, { trace: values.traces && join(values.traces, `${name}-${round}.json`), notes: {} });
    const [baseline, keeladm] = (await contests[name](release, round)).map(rounded);
    runs.push({ baseline, keeladm, ...current.notes, commit });
    await writeFileAtomic(pathOf(name), JSON.stringify(runs));
    console.error(`${name}, run ${round}: baseline ${baseline}, keeladm ${keeladm}`);
  }
  const [keeladm, baseline] = ["keeladm", "baseline"].map((side) => rounded(median(runs.map((run) => run[side]))));
  results[name] = { keeladm, baseline, ratio: rounded(keeladm / baseline), runs };
}

const agentMiB = Math.max(...Object.values(results).flatMap(({ runs }) => runs.map((run) => run.agentMiB ?? 0)));
if (values.json) console.log(JSON.stringify({ ...results.create, agentMiB, contests: results }));
else {
  for (const [name, { runs }] of Object.entries(results)) {
    console.log(name);
    console.table(runs);
  }
  console.log("Medians, in seconds, or for upload in MiB:");
  console.table(results, ["baseline", "keeladm", "ratio"]);
}
