import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { writePackageRepository } from "../../src/artifacts/os-packages.ts";
import { thisMachine } from "../../src/clients/host/this-machine.ts";

const scratch = mkdtempSync(join(tmpdir(), "os-packages-"));
afterAll(() => rmSync(scratch, { recursive: true }));

/** The commands that it would run, of which those named `failing` fail. */
async function commandsFor(system, architecture, failing = "") {
  const commands = [];
  const start = (argv) => commands.push(argv) && thisMachine().start([argv[0] === failing ? "false" : "true"]);
  await writePackageRepository({ label: "here", start }, system, architecture, mkdtempSync(join(scratch, "x")));
  return commands.flat();
}

test.each([
  ["amd64", "http://archive.ubuntu.com/ubuntu"],
  ["arm64", "http://ports.ubuntu.com/ubuntu-ports"],
])(
  "Ubuntu 26.04's packages for %s come from Ubuntu, whether or not mmdebstrap has heard of it",
  async (architecture, mirror) => {
    const sources = (await commandsFor("ubuntu-26.04", architecture)).filter((word) => word.startsWith("deb "));
    expect(sources.map((line) => line.replace(/\[.*\] /, ""))).toEqual(
      ["resolute", "resolute-updates", "resolute-security"].map((suite) => `deb ${mirror} ${suite} main`),
    );
  },
);

test("a missing keyring and an unknown system are refused by name", async () => {
  await expect(commandsFor("ubuntu-24.04", "amd64", "test")).rejects.toThrow("install ubuntu-keyring");
  await expect(commandsFor("arch", "amd64")).rejects.toThrow("and not of arch");
});
