import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { keeladmHome } from "../../src/home.ts";
import { LocalHosts } from "../../src/providers/local/local-hosts.ts";
import { keeladmWith } from "../e2e/support/cli.ts";
import { never, scratchFolder } from "../e2e/support/machine.ts";
import { fetchAcrossNodes, readyNodes } from "../e2e/support/workloads.ts";
import { installQemu, narrated, patientKubectl, qemuPid } from "./support/guests.ts";

const keeladm = keeladmWith(["--name", "guests"]);
const hosts = new LocalHosts(keeladmHome(), "guests", never);
const storedFile = () => parse(readFileSync(join(hosts.folder, "cluster.yaml"), "utf8"));

/** The command line, for the stored file as `change` leaves its pools. */
function withFile(change) {
  const [file, path] = [storedFile(), join(scratchFolder(), "cluster.yaml")];
  change(file.spec.pools);
  writeFileSync(path, stringify(file));
  return keeladmWith(["-f", path]);
}

beforeAll(installQemu);
afterAll(() => keeladm.ok("down"));

test("up --vm makes a cluster with no route out, and waits longer if it emulates", async () => {
  const { stderr } = await narrated(keeladm, "up", "--vm", "--workers", "0", "--from", "packages");
  expect(await readyNodes(await patientKubectl(keeladm))).toEqual(["control-1"]);
  const emulated = readFileSync(`/proc/${await qemuPid(hosts, "control-1")}/cmdline`, "utf8").includes("\0tcg");
  expect(stderr.includes("are emulated")).toBe(emulated);
  expect(storedFile().spec.timeouts?.component).toBe(emulated ? "15m" : undefined);
});

test("a pool cannot change its kind", async () => {
  expect(await withFile(([control]) => (control.local.vm = false)).attempt("apply")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("control-1 is a virtual machine, and cannot become a container"),
  });
});

test("a container joins it, and a pod there reaches one in the guest", async () => {
  const mixed = withFile(([, worker]) => (worker.local = { count: 1 }));
  await narrated(mixed, "apply", "--yes");
  expect((await fetchAcrossNodes(await patientKubectl(mixed), "worker-1", "control-1")).page).toBe("hello");
});
