import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { chown, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { inTemporaryFolder } from "../../clients/host/this-machine.ts";
import { KeeladmError } from "../../errors.ts";
import { consoleTail, containerStatus, killContainer } from "./container.ts";
import { guestConfig, guestDisks, probeConfig, qemuUser, type Accelerator, type Guest } from "./qemu-config.ts";

// A container keeps the streams that it was created with, so a pipe here would never close.
const startScript = `
cd -- "$1"
exec runc run --detach "$2" </dev/null &>console.log`;

async function writeRuncBundle(machine: Host, folder: string, config: object): Promise<void> {
  await run(machine, ["install", "-d", "-m", "755", join(folder, "root")]);
  await writeFile(join(folder, "config.json"), JSON.stringify(config));
}

/** QEMU runs in a container, which confines it, and by which it is found again. */
export async function startGuest(machine: Host, guest: Guest): Promise<void> {
  const { id, folder, hostName } = guest;
  await writeRuncBundle(machine, folder, guestConfig(guest));
  await Promise.all(guestDisks.map((name) => chown(join(folder, name), qemuUser, qemuUser)));
  if ((await attempt(machine, script(startScript, folder, id))).status !== 0)
    throw new KeeladmError([`cannot start local host ${hostName}`, ...(await consoleTail(folder))].join("\n"));
}

/** A power cut. QEMU holds back nothing that the guest was told is on its disk. */
export async function removeGuest(machine: Host, id: string, signal: AbortSignal): Promise<void> {
  if ((await containerStatus(machine, id)) !== undefined) await killContainer(machine, id, signal);
}

/** Whether the kernel gets as far as looking for its disk. Under KVM that takes about a second. */
export function bootsKernel(
  machine: Host,
  accelerator: Accelerator,
  kernel: string,
  seconds: number = 15,
): Promise<boolean> {
  return inTemporaryFolder(async (folder) => {
    const id = `keeladm-probe-${randomBytes(4).toString("hex")}`;
    await writeRuncBundle(machine, folder, probeConfig(id, accelerator, kernel, seconds));
    const { status, stdout } = await attempt(machine, ["runc", "run", "--bundle", folder, id]);
    return status === 0 && stdout.includes("Unable to mount root fs");
  });
}

/** In a virtual machine, /dev/kvm may open and answer, and then fail or hang a guest. Only a boot tells. */
export async function findAccelerator(machine: Host, kernel: () => Promise<string>): Promise<Accelerator> {
  const offered = existsSync("/dev/kvm") && /^flags\s*:.* (vmx|svm)\b/m.test(await readFile("/proc/cpuinfo", "utf8"));
  return offered && (await bootsKernel(machine, "kvm", await kernel())) ? "kvm" : "tcg";
}
