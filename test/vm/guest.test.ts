import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { guestImage } from "../../src/artifacts/guest-image.ts";
import { thisMachine } from "../../src/clients/host/this-machine.ts";
import { keeladmHome } from "../../src/home.ts";
import { bootsKernel } from "../../src/providers/local/guest.ts";
import { LocalHosts } from "../../src/providers/local/local-hosts.ts";
import { qemuUser } from "../../src/providers/local/qemu-config.ts";
import { keeladmWith } from "../e2e/support/cli.ts";
import { Lab } from "../e2e/support/lab.ts";
import { builder, never } from "../e2e/support/machine.ts";
import { installQemu, qemuPid, reboot, timed } from "./support/guests.ts";

// A guest by itself, with no Kubernetes.
const lab = new Lab("bare");
const hosts = new LocalHosts(keeladmHome(), "bare", never);
const output = (program, ...args) => execFileSync(program, args, { encoding: "utf8" });
let before, image;

const machineState = () => ({
  links: output("ip", "-brief", "link"),
  mounts: readFileSync("/proc/mounts", "utf8").match(/^.*keeladm.*$/gm),
  containers: output("runc", "list", "--quiet"),
});

beforeAll(async () => {
  await installQemu();
  image = await guestImage(builder());
  before = machineState();
});

afterAll(() => lab.close());

test("the probe for KVM passes a kernel that boots, and fails one that does not in time", async () => {
  expect(await bootsKernel(thisMachine(), "tcg", image.kernel, 120)).toBe(true);
  expect(await bootsKernel(thisMachine(), "tcg", image.kernel, 0.1)).toBe(false);
  expect(await bootsKernel(thisMachine(), "tcg", image.initrd, 5)).toBe(false);
  expect(machineState()).toEqual(before);
});

test("a guest lets in its sudo user, and not root", async () => {
  await timed("boot", () => lab.bootFrom(image, "guest"));
  expect(await hosts.list()).toMatchObject([{ vm: true, running: true, ssh: { user: "debian" } }]);
  expect(await lab.sh("guest", "hostname; sshd -T | grep permitrootlogin")).toBe("guest\npermitrootlogin no");
});

test("with no route out, nothing in it keeps its resolver busy", async () => {
  await lab.sh("guest", "systemctl is-system-running --wait");
  expect(await lab.sh("guest", "journalctl --unit systemd-resolved --output cat")).not.toContain(
    "degraded feature set",
  );
});

test("an emulated guest whose kernel dies starts again by itself", async ({ skip }) => {
  skip((await lab.sh("guest", "systemd-detect-virt")) === "kvm");
  await reboot((line) => lab.sh("guest", line), {
    redial: () => lab.boot(),
    by: "sh -c 'echo c >/proc/sysrq-trigger'",
  });
  expect(readFileSync(join(hosts.folder, "hosts/guest/console.log"), "utf8")).toContain("Kernel panic");
});

test("QEMU has no privilege, and sees none of this machine's data", async () => {
  const process = `/proc/${await qemuPid(hosts, "guest")}`;
  const fields = [...readFileSync(`${process}/status`, "utf8").matchAll(/^(\w+):\t(\S+)/gm)];
  const status = Object.fromEntries(fields.map(([, name, value]) => [name, value]));
  const none = "0".repeat(16);
  expect(status).toMatchObject({ Uid: `${qemuUser}`, CapPrm: none, CapBnd: none, NoNewPrivs: "1", Seccomp: "2" });
  const seen = readdirSync(`${process}/root`).filter((name) => !["bin", "lib", "lib64", "usr"].includes(name));
  expect(seen).toEqual(["dev", "etc", "guest", "proc"]);
  expect(readdirSync(`${process}/root/etc`)).toEqual(["ld.so.cache"]);
});

test("a power cut in the middle of writing leaves a sound disk, with all that was synced", async () => {
  await lab.sh("guest", "echo kept >/root/note && sync /root/note /root");
  await lab.sh("guest", "systemd-run --quiet cp --recursive /usr /root/copy; sleep 6; test -e /root/copy");
  await lab.powerOff("guest");
  expect(await hosts.list()).toMatchObject([{ running: false }]);
  const copy = join(lab.folder, "disk");
  output("cp", "--sparse=always", join(hosts.folder, "hosts/guest/disk"), copy);
  output("e2fsck", "-p", "-E", "journal_only", copy);
  output("e2fsck", "-f", "-n", copy);
  await lab.bootFrom(image, "guest");
  expect(await lab.sh("guest", "cat /root/note")).toBe("kept");
});

test("down leaves no process, link or disk", async () => {
  const pid = await qemuPid(hosts, "guest");
  await keeladmWith(["--name", "bare"]).ok("down");
  await expect.poll(() => existsSync(`/proc/${pid}`), { timeout: 30_000 }).toBe(false);
  expect(existsSync(hosts.folder)).toBe(false);
  expect(machineState()).toEqual(before);
});
