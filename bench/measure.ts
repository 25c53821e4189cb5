import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../test/e2e/support/machine.ts";
import { installPackages } from "../test/faketime/support/debian.ts";

export async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export function median(values) {
  const [sorted, middle] = [values.toSorted((a, b) => a - b), (values.length - 1) / 2];
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

/** `work` starts a program under the command that it is given, which is GNU `time`. */
export async function withUsage(work) {
  installPackages("time");
  const file = join(scratchFolder(), "time");
  const result = await work(["time", "-f", "%e %M %U %S", "-o", file]);
  const [elapsed, kibibytes, user, system] = readFileSync(file, "utf8").split(" ").map(Number);
  return { result, seconds: elapsed, cpuSeconds: Math.round(user + system), peakMiB: Math.ceil(kibibytes / 1024) };
}
