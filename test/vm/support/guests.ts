import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { guestImage, guestRecipe } from "../../../src/artifacts/guest-image.ts";
import { thisMachine } from "../../../src/clients/host/this-machine.ts";
import { containerId } from "../../../src/providers/local/local-hosts.ts";
import { installLocalHostTools } from "../../../src/providers/local/requirements.ts";
import { readState } from "../../../src/providers/local/state.ts";
import { kubectlFor, succeeding } from "../../e2e/support/cli.ts";
import { builder, report, scratchFolder } from "../../e2e/support/machine.ts";

export const installQemu = () => installLocalHostTools(thisMachine(), report, { vm: true });

/** The usual guest, with two packages that an administrator might have added. */
export async function serverImage() {
  await installQemu();
  return guestImage(builder(), {
    ...guestRecipe,
    packages: [...guestRecipe.packages, "ufw", "systemd-zram-generator"],
  });
}

/**
 * Reboots a guest from inside with the command `by`, and waits until it has started up again. `sh` runs a line of shell
 * on it, and `redial` forgets a connection that failed.
 */
export async function reboot(sh, { redial = async () => {}, by = "systemctl reboot" } = {}) {
  const bootId = () => sh("cat /proc/sys/kernel/random/boot_id");
  const before = await bootId();
  await sh(`systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 ${by}`);
  await expect
    .poll(() =>
      redial()
        .then(bootId)
        .catch(() => before),
    )
    .not.toBe(before);
  await sh("systemctl is-system-running --wait || true");
}

/** Reports how long `work` took, since that is much of what these tests are run to learn. */
export async function timed(what, work) {
  const started = performance.now();
  const result = await work();
  report(`${what}: ${Math.round((performance.now() - started) / 1000)} s`);
  return result;
}

/** Runs a command that must succeed, and shows its progress, which on an emulated guest takes minutes. */
export function narrated(keeladm, ...args) {
  const { child, done } = keeladm.launch(args);
  createInterface({ input: child.stderr }).on("line", report);
  return timed(args[0], () => succeeding(done));
}

/** An emulated API server takes longer to build its OpenAPI document than kubectl waits for it, so this asks for none. */
export async function patientKubectl(keeladm) {
  const [kubectl, path] = [await kubectlFor(keeladm), join(scratchFolder(), "objects.json")];
  const apply = (...items) => {
    writeFileSync(path, JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    return kubectl.ok("create", "--validate=false", "--filename", path);
  };
  return { ...kubectl, apply };
}

export async function qemuPid(hosts, name) {
  const id = containerId(await readState(hosts.folder), name);
  return JSON.parse(execFileSync("runc", ["state", id], { encoding: "utf8" })).pid;
}
