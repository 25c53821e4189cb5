import { existsSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { start, succeeding } from "./support/cli.ts";
import { stillRunning } from "./support/logins.ts";
import { scratchFolder, withCache } from "./support/machine.ts";

const tsx = [process.execPath, "--import", "tsx", "--import", "./scripts/load-sh.mjs"];
const env = { KEELADM_HOME: withCache(scratchFolder()) };
const sealed = (...argv) => start(tsx[0], [...tsx.slice(1), "test/runner/sealed.ts", ...argv], { env });
const output = async (program, ...args) => (await succeeding(start(program, args).done)).stdout;

async function startRun() {
  const run = sealed(...tsx, "test/e2e/support/hold-host.ts");
  const { home, id, pid } = JSON.parse((await run.printed(/\{.*\}/))[0]);
  const traces = async () => ({
    folder: existsSync(home),
    host: (await output("runc", "list", "--quiet")).includes(id),
    cgroup: (await output("find", "/sys/fs/cgroup", "-maxdepth", "3", "-name", `*${id}*`)) !== "",
    namespace: readFileSync("/proc/mounts", "utf8").includes(home),
    process: stillRunning([`${pid}`]).length > 0,
  });
  return { ...run, traces };
}

const every = (value) => ({ folder: value, host: value, cgroup: value, namespace: value, process: value });

test("a run has loopback and no other link, and ends with its command's status", async () => {
  const { status, stdout } = await sealed("sh", "-c", "ip -brief link show up; ip route; exit 7").done;
  expect([status, stdout]).toEqual([7, expect.stringMatching(/^lo .*\n$/)]);
});

test("the next run clears what a killed one left, and nothing of a living one, which clears its own when it is stopped", async () => {
  const [killed, living] = [await startRun(), await startRun()];
  onTestFinished(() => void living.child.kill());
  killed.child.kill("SIGKILL");
  await killed.done;
  expect(await killed.traces()).toEqual(every(true));

  const { stderr } = await succeeding(sealed("true").done);
  expect(stderr.match(/clearing what a killed run left/g)).toHaveLength(1);
  expect([await killed.traces(), await living.traces()]).toEqual([every(false), every(true)]);

  living.child.kill();
  await living.done;
  expect(await living.traces()).toEqual(every(false));
});
