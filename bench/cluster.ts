// Times keeladm beside a baseline at each contest. `--only create,idle` chooses, and `--traces FOLDER` keeps each run's trace.
// With `--release`, the baseline is keeladm's last release.
import { parseArgs } from "node:util";
import { contests, seen } from "./contests.ts";
import { median } from "./measure.ts";
import { release } from "./release.ts";

const { values } = parseArgs({
  options: {
    json: { type: "boolean" },
    release: { type: "boolean" },
    runs: { type: "string", default: "3" },
    only: { type: "string", default: Object.keys(contests).join() },
    traces: { type: "string" },
  },
});
seen.traceFolder = values.traces;

const rounded = (value) => Number(value.toPrecision(3));
const results = {};
for (const name of values.only.split(",")) {
  const runs = { baseline: [], keeladm: [] };
  for (let round = 1; round <= Number(values.runs); round++) {
    const [baseline, keeladm] = (await contests[name](release, round)).map(rounded);
    runs.baseline.push(baseline);
    runs.keeladm.push(keeladm);
    console.error(`${name}, run ${round}: baseline ${baseline} s, keeladm ${keeladm} s`);
  }
  const [keeladm, baseline] = [median(runs.keeladm), median(runs.baseline)];
  results[name] = { keeladm, baseline, ratio: rounded(keeladm / baseline), runs };
}

const agentMiB = Math.ceil(seen.agentKiB / 1024);
if (values.json) console.log(JSON.stringify({ ...results.create, agentMiB, hosted: seen.hosted, contests: results }));
else {
  console.table(results, ["baseline", "keeladm", "ratio"]);
  console.log(`Medians, in seconds.${agentMiB > 0 ? ` The agent's peak memory was ${agentMiB} MiB.` : ""}`);
  if (seen.hosted.length > 0) {
    console.log("Of each hosted cluster: the seconds until `apply` had ended, and its containers' MiB a minute later.");
    console.table(seen.hosted.map(({ applied, idleMiB }) => ({ apply: rounded(applied), ...idleMiB })));
  }
}
