import { once } from "node:events";
import { connect } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { emulatedSettings } from "../../../src/operations/local/draft.ts";
import { keeladmWith } from "../../e2e/support/cli.ts";
import { Lab } from "../../e2e/support/lab.ts";
import { report } from "../../e2e/support/machine.ts";
import { fetchAcrossNodes, image, readyNodes } from "../../e2e/support/workloads.ts";
import { narrated, patientKubectl, serverImage, timed } from "./guests.ts";
import { serverState } from "./server-state.ts";

// Swap by a unit, beside that of fstab and zram; a hardened image's sysctl file, which is read last; SSH alone let in.
const setUpScript = `
fallocate --length 64M /swapfile && chmod 600 /swapfile && mkswap --quiet /swapfile
printf '[Swap]\\nWhat=/swapfile\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/swapfile.swap
systemctl enable --quiet --now swapfile.swap
echo 'net.ipv4.ip_forward = 0' >/etc/sysctl.d/99-hardening.conf
ufw allow 22/tcp && ufw --force enable`;

const evidenceScript = `
journalctl --no-pager --lines 30 --priority warning
journalctl --no-pager --lines 20 --unit kubelet --unit 'keeladm-*'
tail --lines 4 /var/log/containers/*.log || true`;

async function answers(address, port) {
  const socket = connect(port, address);
  const connected = once(socket, "connect", { signal: AbortSignal.timeout(5000) });
  return connected
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/**
 * Takes a fresh guest, named `guest`, through a server's whole life. keeladm is given it in a `hosts:` file, like any
 * server. Any other host is a container.
 */
export function testServerLife({ controlPlanes, workers }) {
  const lab = new Lab("vm");
  const { keeladm } = lab;
  const nodes = [...controlPlanes, ...workers];
  const containers = nodes.filter((name) => name !== "guest");
  const sh = (line) => lab.sh("guest", line);
  let before, kubectl;

  async function expectServicesToAnswer() {
    for (const [from, to] of containers.length === 0 ? [["guest", "guest"]] : [nodes, nodes.toReversed()])
      expect((await fetchAcrossNodes(kubectl, from, to)).page).toBe("hello");
  }

  beforeAll(async () => {
    const disk = await serverImage();
    const asDebian = { ssh: { user: "debian" } };
    const pools = controlPlanes.includes("guest") ? { control: asDebian } : { worker: asDebian };
    lab.write({ controlPlanes: [], control: { hosts: ["unused.invalid"] } });
    const contents = ["--from", "packages", "--os", "debian-13", "--image", image];
    await keeladmWith(["-f", lab.file]).ok("bundle", ...contents, "--out", join(lab.folder, "k8s.tar"));
    await timed("boot", () => lab.bootFrom(disk, "guest"));
    await lab.boot(...containers);
    const patience = controlPlanes.includes("guest") ? emulatedSettings : { timeouts: emulatedSettings.timeouts };
    const spec = { artifacts: { bundles: ["./k8s.tar"] }, ...patience };
    lab.write({ controlPlanes, workers, ...pools, spec });
    await sh("systemctl is-system-running --wait || true");
    await sh(setUpScript);
    before = await serverState(sh);
  });

  const evidence = () =>
    sh(evidenceScript).catch(async (error) => [error, ...(await lab.lastWords("guest"))].join("\n"));
  beforeEach(({ onTestFailed }) => onTestFailed(async () => report(await evidence())));
  afterAll(() => lab.close());

  test("the guest has its own kernel, swap and firewall, and nothing of Kubernetes", async () => {
    const [cgroups, kernel] = (await sh("stat -f -c %T /sys/fs/cgroup; uname -r")).split("\n");
    report(`the guest has ${cgroups}, and the kernel ${kernel}`);
    expect([cgroups, kernel]).toEqual(["cgroup2fs", expect.stringContaining("deb13")]);
    expect(before.swap.map((line) => line.split(" ")[0])).toEqual(["/dev/vdb", "/dev/zram0", "/swapfile"]);
    expect(before.ufw).toContainEqual(expect.stringContaining("Default: deny (incoming)"));
    expect(await sh("systemctl --failed --no-legend")).toBe("");
    expect(await sh("systemctl is-active apparmor systemd-resolved")).toBe("active\nactive");
    expect(await sh("command -v kubeadm kubelet containerd runc haproxy node || true")).toBe("");
  });

  test("apply installs it from a bundle, and its firewall still keeps others from the kubelet", async () => {
    await narrated(keeladm, "apply");
    kubectl = await patientKubectl(keeladm);
    expect(await readyNodes(kubectl)).toEqual(nodes);
    expect(await sh("systemctl --failed --no-legend")).toBe("");
    expect(await sh("ss -Hltn sport = :10250")).not.toBe("");
    expect(await answers(lab.address("guest"), 22)).toBe(true);
    expect(await answers(lab.address("guest"), 10250)).toBe(false);
  });

  test("a pod there reaches a Service by name", () => timed("pods and a Service", expectServicesToAnswer));

  test("keeladm reboots it once it has a newer kernel, and it comes up with no help and still serves", async () => {
    const bootId = () => sh("cat /proc/sys/kernel/random/boot_id");
    const first = await bootId();
    await sh("touch /boot/vmlinuz-*");
    await narrated(keeladm, "reboot", "--if-required", "--node", "guest", "--yes");
    await lab.boot();
    const { spec, status } = await kubectl.json("get", "node", "guest");
    expect([status.nodeInfo.bootID, spec.unschedulable]).toEqual([await bootId(), undefined]);
    expect(status.nodeInfo.bootID).not.toBe(first);
    expect(await readyNodes(kubectl)).toEqual(nodes);
    expect(await keeladm.json("reboot", "--if-required", "--dry-run")).toMatchObject({ actions: [] });
    expect(await sh("swapon --noheadings; sysctl --values net.ipv4.ip_forward")).toBe("1");
    await expectServicesToAnswer();
  });

  test("swap that is turned on by hand is turned off again", async () => {
    await sh("swapon /swapfile");
    await expect.poll(() => sh("swapon --noheadings"), { timeout: 120_000 }).toBe("");
  });

  test("plan --check finds nothing", async () => {
    expect(await timed("plan", () => keeladm.json("plan", "--check"))).toMatchObject({ actions: [] });
  });

  test("destroy leaves it as it was", async () => {
    await narrated(keeladm, "destroy", "--confirm", "lab");
    expect(await serverState(sh)).toEqual(before);
  });
}
