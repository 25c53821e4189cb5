/** @module-tag root */
// The preload library and `shift`, on plain processes. A wait whose deadline was left unmoved would last days, or no time.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { encodeClock, readClock, startClock } from "../../src/faketime/clock.ts";
import { parseTime } from "../../src/faketime/time-value.ts";
import { start, succeeding } from "../e2e/support/cli.ts";
import { installPackages, unpackPackage } from "./support/debian.ts";
import { builtFile, cannotShift, compilePrograms, sourceOf } from "./support/programs.ts";

const folder = mkdtempSync(join(tmpdir(), "keeladm-native-"));
const program = (name) => join(folder, name);
const shift = builtFile("shift");
const clockOf = (time) => startClock(parseTime(time), Date.now());
const real = clockOf("+0");
const patience = { timeout: 60_000 };
const environment = (clock, more = {}) => ({
  LD_PRELOAD: builtFile("preload.so"),
  KEELADM_FAKETIME: typeof clock === "string" ? clock : encodeClock(clock),
  ...more,
});

/** Runs a command. `shows` tells whether the clock showed these seconds at some moment of the run. */
async function run(clock, [name, ...args], more = {}) {
  const before = Date.now();
  const { stdout, stderr } = await succeeding(start(name, args, { env: environment(clock, more) }).done);
  // The coarse clock is a few milliseconds behind.
  const span = (shown) => [readClock(shown, before - 50) - 1000, readClock(shown, Date.now() + 1)];
  const shows = (seconds, shown = clock) => seconds * 1000 >= span(shown)[0] && seconds * 1000 <= span(shown)[1];
  return { stdout, stderr, shows, numbers: stdout.trim().split(/\s+/).map(Number) };
}

/** A program that prints the time for each line. `daysAhead` asks it. */
function converse([name, ...args], env) {
  const child = spawn(name, args, { env: { ...process.env, ...env }, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const daysAhead = async () => {
    child.stdin.write("\n");
    return Math.round((parseInt((await lines.next()).value) - Date.now() / 1000) / 86_400) + 0;
  };
  return { child, daysAhead };
}

function clockFile(time) {
  const path = join(mkdtempSync(program("clock-")), "clock");
  const write = (text) => {
    writeFileSync(`${path}.new`, text);
    renameSync(`${path}.new`, path);
  };
  write(encodeClock(clockOf(time)));
  return { path, write, set: (next) => write(encodeClock(clockOf(next))) };
}

afterAll(() => rmSync(folder, { recursive: true }));

describe.skipIf(cannotShift)("shifted processes", () => {
  beforeAll(async () => {
    installPackages("faketime", "libtomcat10-embed-java");
    await compilePrograms(folder);
  }, 600_000);

  const launched = (name, ...args) => [shift, "run", program(name), ...args];
  const samples = {
    "Python 3.11": ["/usr/bin/python3", sourceOf("sample.py")],
    Node: [process.execPath, sourceOf("sample.mjs")],
    Java: ["java", "-cp", folder, "Sample"],
    "C++": [program("sample-cc")],
    Go: launched("sample-go"),
  };

  describe.each(["+10d", "2001-02-03 04:05:06"])("at %s", (time) => {
    test.concurrent.each(Object.entries(samples))(
      "%s reads it, and its waits keep their length",
      async (_, command) => {
        const { numbers, shows } = await run(clockOf(time), command);
        expect(numbers[0]).toSatisfy(shows);
        expect(numbers[1]).toBeGreaterThanOrEqual(990);
      },
    );

    test.concurrent.each([
      ["glibc", [program("clocks")]],
      ["musl", [program("clocks-musl")]],
      ["static glibc", launched("clocks-static")],
      ["static musl", launched("clocks-static-musl")],
      ["Go with cgo, shifted once", launched("both-go")],
      ["a shell", ["bash", "-c", "echo $EPOCHSECONDS; date +%s"]],
    ])("every wall clock of %s shows it", async (_, command) => {
      const { numbers, shows } = await run(clockOf(time), command);
      expect(numbers.length).toBeGreaterThan(1);
      expect(numbers.filter((seconds) => !shows(seconds))).toEqual([]);
    });
  });

  const waiters = {
    glibc: [program("waits")],
    musl: [program("waits-musl")],
    "glibc under shift": launched("waits"),
    "musl under shift": launched("waits-musl"),
    "static glibc": launched("waits-static", "no-timer"),
    "static musl": launched("waits-static-musl", "no-timer"),
  };
  test.concurrent.each(
    ["+100y", "-10d", "+1d x0.001"].flatMap((time) => Object.keys(waiters).map((name) => [name, time])),
  )("deadlines in %s at %s are as far off as they were meant", async (name, time) => {
    const waits = (await run(clockOf(time), waiters[name])).stdout.trim().split("\n");
    expect(waits.length).toBeGreaterThanOrEqual(8);
    expect(waits.filter((line) => Number(line.split(" ")[1]) < 295)).toEqual([]);
  });

  test("C and TypeScript read any clock alike", async () => {
    const clocks = fc.record({
      realMs: fc.integer({ min: 0, max: 86_400_000 }).map((age) => Date.now() - age),
      fakeMs: fc.integer({ min: Date.UTC(1980, 0), max: Date.UTC(2200, 0) }),
      rateMillionths: fc.oneof(fc.integer({ min: 1000, max: 2e6 }), fc.integer({ min: 1000, max: 1e10 })),
    });
    const property = fc.asyncProperty(clocks, async (clock) => {
      const { numbers, shows } = await run(clock, [program("clocks")]);
      expect(numbers[0]).toSatisfy(shows);
    });
    await fc.assert(property, { seed: 7, numRuns: 40 });
  });

  test("a date carries on in a later process, whatever its time zone", async () => {
    const clock = { ...clockOf("2030-01-01 00:00:00"), realMs: Date.now() - 3 * 3_600_000 };
    expect((await run(clock, ["date", "-u", "+%F %H"], { TZ: "JST-9" })).stdout).toBe("2030-01-01 03\n");
  });

  describe("process names", () => {
    const clock = clockOf("+10d");
    const named = (KEELADM_FAKETIME_PROCESSES, more = {}) => ({ KEELADM_FAKETIME_PROCESSES, ...more });

    test("a C++ program whose name matches is shifted once", async () => {
      const { numbers, shows } = await run(clock, launched("sample-cc"), named("other,sample-cc"));
      expect(numbers[0]).toSatisfy(shows);
    });

    test.each([
      ["clocks", "clocks", true],
      ["clocks", "clock,clocks-static,locks", false],
      ["clocks-static", "clocks,clocks-static", true],
      ["clocks-static", "clocks", false],
      ["clocks-static-musl", "clocks-static-musl", true],
      ["clocks-static", "", true],
    ])("%s, started by a shell, with the names %j: shifted is %s", async (name, names, shifted) => {
      const { numbers, shows } = await run(
        clock,
        [shift, "run", "sh", "-c", '"$0"; true', program(name)],
        named(names),
      );
      expect(shows(numbers[0], shifted ? clock : real)).toBe(true);
    });

    test.each(["clocks", "clocks-static"])("%s, as a grandchild, needs Modify_Sub_Process", async (name) => {
      const command = [shift, "run", "bash", "-c", `sh -c '"$0"; true' "$0"; true`, program(name)];
      const without = await run(clock, command, named("bash"));
      expect(without.shows(without.numbers[0], real)).toBe(true);
      const { numbers, shows } = await run(clock, command, named("bash", { Modify_Sub_Process: "true" }));
      expect(numbers[0]).toSatisfy(shows);
    });
  });

  describe("a clock in a file", () => {
    test.each([
      ["glibc", [program("clocks"), "again"]],
      ["musl", [program("clocks-musl"), "again"]],
      ["Go", launched("sample-go", "again")],
    ])("moves a running %s program, and damage to it does no harm", async (_, command) => {
      const file = clockFile("+1d");
      const { daysAhead } = converse(command, environment(file.path));
      expect(await daysAhead()).toBe(1);
      file.set("-30d");
      await expect.poll(daysAhead, patience).toBe(-30);
      for (const damage of ["", "banana", encodeClock(clockOf("+5d")).replace(":1,", ":2,")]) {
        file.write(damage);
        await new Promise((resolve) => setTimeout(resolve, 300));
        expect([await daysAhead(), await daysAhead()]).toEqual([-30, -30]);
      }
    });

    test("Node, reading the clock in a loop, reads the file only four times a second", async () => {
      const loop = `const reads = () => Number(/syscr: (\\d+)/.exec(fs.readFileSync("/proc/self/io", "utf8"))[1]);
        const [before, start] = [reads(), performance.now()];
        for (let count = 0; count < 2e6; count++) Date.now();
        console.log(\`\${reads() - before} \${performance.now() - start}\`)`;
      const [reads, milliseconds] = (await run(clockFile("+1d").path, [process.execPath, "-e", loop])).numbers;
      expect(reads).toBeLessThan(10 + milliseconds / 250);
    });

    test("one that cannot be read is reported", async () => {
      const { stderr } = await run(program("absent"), [program("clocks")]);
      expect(stderr).toBe(`keeladm faketime: cannot read the clock in ${program("absent")}\n`);
    });
  });

  test("nginx's workers, which have no environment, log the fake time", async () => {
    unpackPackage("nginx", folder);
    const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${folder};`);
    writeFileSync(
      program("nginx.conf"),
      `daemon off; pid nginx.pid; events {} http { ${paths.join(" ")} log_format time $msec;
      server { listen unix:${program("socket")}; access_log ${program("log")} time; return 204; } }`,
    );
    const env = environment(clockOf("-10m"));
    const nginx = start(program("usr/sbin/nginx"), ["-p", folder, "-e", "stderr", "-c", "nginx.conf"], { env });
    onTestFinished(async () => {
      nginx.child.kill();
      await nginx.done;
    });
    const before = Date.now();
    const ask = () => spawnSync("curl", ["-sf", "--unix-socket", program("socket"), "http://localhost"]).status;
    await expect.poll(ask, patience).toBe(0);
    await expect.poll(() => readFileSync(program("log"), "utf8"), patience).not.toBe("");
    const logged = parseFloat(readFileSync(program("log"), "utf8")) * 1000 + 600_000;
    expect(logged).toSatisfy((time) => time >= before - 1 && time <= Date.now());
  });

  test("Tomcat at +6000m answers with the fake date", async () => {
    const jars = ["embed-core", "annotations-api"].map((name) => `/usr/share/java/tomcat10-${name}.jar`).join(":");
    const { numbers, shows } = await run(clockOf("+6000m"), ["java", "-cp", jars, sourceOf("Server.java"), folder]);
    expect(numbers[0]).toSatisfy(shows);
  });

  test("a program that crashes leaves no semaphore, and starts again as the same process id", async () => {
    const script = `mount -t tmpfs tmpfs /dev/shm
      for run in 1 2; do unshare --pid --fork "$0" run sh -c 'date +%s; sh -c "kill -KILL \\$\\$"' || true; done; ls /dev/shm`;
    const { numbers, shows } = await run(clockOf("+1d"), ["unshare", "--mount", "sh", "-ec", script, shift]);
    expect(numbers.map((seconds) => shows(seconds))).toEqual([true, true]);
  });

  test("a program under libfaketime's own wrapper still starts", async () => {
    const { stdout } = await run(clockOf("+1d"), ["faketime", "2005-06-07", "date", "+%Y"]);
    expect(stdout).toBe("2005\n");
  });

  describe("shift run", () => {
    const env = environment(clockOf("+1d"));

    test("becomes the program: the same process id, arguments and exit status", async () => {
      const { child, done } = start(shift, ["run", "sh", "-c", 'echo $$ "$1"; exit 7', "sh", "a b"], { env });
      expect(await done).toEqual({ status: 7, stdout: `${child.pid} a b\n`, stderr: "" });
    });

    test("passes on signals, and stopping and continuing", async () => {
      const { child, daysAhead } = converse(launched("sample-go", "again"), env);
      await daysAhead();
      child.kill("SIGSTOP");
      await expect.poll(() => readFileSync(`/proc/${child.pid}/stat`, "utf8"), patience).toMatch(/\) [tT] /);
      child.kill("SIGCONT");
      expect(await daysAhead()).toBe(1);
      child.kill("SIGTERM");
      expect(await once(child, "close")).toEqual([null, "SIGTERM"]);
    });

    test("is not among the children that a program waits for", () => {
      expect(execFileSync(shift, ["run", "perl", "-e", "print wait"], { env, encoding: "utf8" })).toBe("-1");
    });

    test("names a program that is not there", async () => {
      const { status, stderr } = await start(shift, ["run", "no-such-program"], { env }).done;
      expect([status, stderr]).toEqual([127, "keeladm faketime: cannot run no-such-program\n"]);
    });

    test("says so where the kernel refuses to trace", async () => {
      const { status, stderr } = await start(shift, ["run", shift, "run", "true"], { env }).done;
      expect([status, stderr]).toEqual([127, expect.stringContaining("forbids ptrace")]);
    });
  });

  // In a process namespace of its own, as in a pod, it sees nothing but what the test started.
  describe("shift watch", () => {
    const beside = (...command) => [
      ..."unshare --pid --mount-proc --kill-child sh -c".split(" "),
      '"$0" watch & "$@"',
      shift,
      ...command,
    ];

    test.each([
      ["a Go program with busy threads", [program("sample-go"), "again"]],
      ["a static program that is blocked in a read", [program("clocks-static"), "again"]],
      ["a program that `shift run` already has", launched("sample-go", "again")],
    ])("shifts %s, which then follows the clock", async (_, command) => {
      const file = clockFile("+3d");
      const names = { KEELADM_FAKETIME_PROCESSES: "sample-go,clocks-static" };
      const { daysAhead } = converse(beside(...command), environment(file.path, names));
      await expect.poll(daysAhead, patience).toBe(3);
      file.set("+4d");
      await expect.poll(daysAhead, patience).toBe(4);
    });

    test("leaves a sleep its length, and a program that is not named its clock", async () => {
      const clock = clockOf("+3d");
      const { numbers, shows } = await run(clock, beside(program("sample-go")), {
        KEELADM_FAKETIME_PROCESSES: "other",
      });
      expect(shows(numbers[0], real)).toBe(true);
      expect((await run(clock, beside(program("sample-go")))).numbers[1]).toBeGreaterThanOrEqual(990);
    });
  });
});
