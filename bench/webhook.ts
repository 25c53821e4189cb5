// `faketime serve` beside a bare HTTPS server, on a review whose pod it has to patch; and the cost of a clock read.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { newAuthority } from "../test/clients/kube/pki.ts";
import { cliPath, start, succeeding } from "../test/e2e/support/cli.ts";
import { installPackages } from "../test/faketime/support/debian.ts";
import { send } from "../test/faketime/support/https.ts";
import { median } from "./measure.ts";
import { clockReadNanoseconds } from "./webhook-clocks.ts";

const { values } = parseArgs({ options: { json: { type: "boolean" } } });
const [leastReviews, leastRounds, mostRounds, roundSeconds] = [100_000, 7, 60, 3];

installPackages("wrk", "libfaketime");
const folder = mkdtempSync(join(tmpdir(), "keeladm-bench-"));
const authority = newAuthority(folder);
const { certFile, keyFile } = authority.issue("server", "/CN=bench", ["127.0.0.1"]);
// As an API server sent it for a Deployment's pod.
const review = JSON.stringify(JSON.parse(readFileSync("bench/webhook-review.json", "utf8")));
writeFileSync(
  join(folder, "load.lua"),
  `wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"
wrk.body = [==[${review}]==]
function done(summary)
  local errors = summary.errors
  print("totals", summary.requests, summary.duration, errors.connect + errors.read + errors.write + errors.status + errors.timeout)
end`,
);

const serve = ["faketime", "serve", "--no-register", "--address=127.0.0.1", "--port=0"];
const commands = {
  bare: ["bench/webhook-bare.mjs", certFile, keyFile],
  keeladm: [cliPath, ...serve, `--tls-cert=${certFile}`, `--tls-key=${keyFile}`],
};
const servers = Object.entries(commands).map(([name, args]) => {
  return { name, ...start(process.execPath, args), port: 0, reviews: 0, errors: 0, rates: [], costs: [] };
});
const proc = ({ child }, file) => readFileSync(`/proc/${child.pid}/${file}`, "utf8");
// User and system time of all its threads, which Linux counts in hundredths of a second.
const cpuMicroseconds = (server) => {
  const [user, system] = proc(server, "stat").split(") ")[1].split(" ").slice(11, 13).map(Number);
  return (user + system) * 10_000;
};

async function load(server) {
  const before = cpuMicroseconds(server);
  const url = `https://127.0.0.1:${server.port}/mutate?timeout=10s`;
  const args = ["-t1", "-c16", `-d${roundSeconds}s`, "--timeout=10s", "-s", join(folder, "load.lua"), url];
  const { stdout } = await succeeding(start("wrk", args).done);
  const [reviews, microseconds, errors] = stdout.split("totals")[1].trim().split(/\s+/).map(Number);
  server.reviews += reviews;
  server.errors += errors;
  server.rates.push((reviews / microseconds) * 1e6);
  server.costs.push((cpuMicroseconds(server) - before) / reviews);
}

const summarise = (server) => ({
  reviews: server.reviews,
  errors: server.errors,
  perSecond: Math.round(median(server.rates)),
  cpuMicroseconds: Math.round(median(server.costs)),
  peakMiB: Math.ceil(Number(/VmHWM:\s*(\d+)/.exec(proc(server, "status"))[1]) / 1024),
});

try {
  for (const server of servers) server.port = Number((await server.printed(/Serving on port (\d+)/))[1]);
  const ours = servers[1];
  for (let round = 0; round < mostRounds && (round < leastRounds || ours.reviews < leastReviews); round++)
    for (const server of servers) await load(server);
  const metrics = await send({ port: ours.port, ca: authority.cert, method: "GET", path: "/metrics" });
  ours.errors += Math.max(0, ours.reviews - Number(/result="patched"} (\d+)/.exec(metrics.text)?.[1] ?? 0));

  const [bare, keeladm] = servers.map(summarise);
  const ratio = Number((keeladm.perSecond / bare.perSecond).toFixed(2));
  const ratioByCpu = Number((bare.cpuMicroseconds / keeladm.cpuMicroseconds).toFixed(2));
  const clockRead = clockReadNanoseconds(folder);
  if (values.json) console.log(JSON.stringify({ bare, keeladm, ratio, ratioByCpu, clockReadNanoseconds: clockRead }));
  else {
    console.table({ bare, keeladm });
    console.log(
      `keeladm answers ${ratio} times as many reviews a second, and ${ratioByCpu} times as many a CPU second.`,
    );
    console.table({ "clock read, ns": clockRead });
  }
} finally {
  for (const { child } of servers) child.kill();
  rmSync(folder, { recursive: true });
}
