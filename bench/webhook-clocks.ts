// The cost of reading the wall clock: bare, with libfaketime, and with each of keeladm's ways.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { encodeClock, startClock } from "../src/faketime/clock.ts";
import { parseTime } from "../src/faketime/time-value.ts";
import { median } from "./measure.ts";

export function clockReadNanoseconds(folder) {
  const [dynamic, linked, file] = ["dynamic", "static", "clock"].map((name) => join(folder, name));
  execFileSync("cc", ["-O2", "bench/webhook-clock.c", "-o", dynamic]);
  execFileSync("cc", ["-O2", "-static", "bench/webhook-clock.c", "-o", linked]);
  const record = encodeClock(startClock(parseTime("+10d"), Date.now()));
  writeFileSync(file, record);
  const LD_PRELOAD = resolve("dist/faketime/preload.so");
  const ways = {
    bare: [[dynamic], {}],
    libfaketime: [[dynamic], { LD_PRELOAD: "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1", FAKETIME: "+10d" }],
    keeladm: [[dynamic], { LD_PRELOAD, KEELADM_FAKETIME: record }],
    keeladmNamespace: [[dynamic], { LD_PRELOAD, KEELADM_FAKETIME: file }],
    keeladmStatic: [["dist/faketime/shift", "run", linked], { KEELADM_FAKETIME: file }],
  };
  const measure = ([name, [[program, ...args], env]]) => {
    const [cost, seconds] = execFileSync(program, args, { env, encoding: "utf8" }).split(" ").map(Number);
    const days = Math.round((seconds - Date.now() / 1000) / 86_400);
    if (days !== (name === "bare" ? 0 : 10)) throw new Error(`${name} read a clock that was ${days} days ahead`);
    return cost;
  };
  const rounds = Array.from({ length: 5 }, () => Object.entries(ways).map(measure));
  return Object.fromEntries(
    Object.keys(ways).map((name, index) => [name, Math.round(median(rounds.map((round) => round[index])))]),
  );
}
