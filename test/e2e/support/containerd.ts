import { once } from "node:events";
import { expect, onTestFinished } from "vitest";
import { aptOption } from "../../../src/artifacts/os-packages.ts";
import { nodeRecipe, rootImage } from "../../../src/artifacts/root-file-system.ts";
import { script } from "../../../src/clients/host/host.ts";
import { attempt, run } from "../../../src/clients/host/run.ts";
import { startProcess, thisMachine } from "../../../src/clients/host/this-machine.ts";
import { builder, cachedFolder, scratchFolder } from "./machine.ts";

export const nodeRoot = async () => (await rootImage(builder(), nodeRecipe)).root;

const extractScript = `
mmdebstrap --quiet --variant=extract --include=containerd "$2" forky - | tar -C "$1" -x ./usr/bin/{containerd,containerd-shim-runc-v2,ctr}`;

/** A layer with containerd 2 in /usr/bin: Debian 14's, or else the one that CONTAINERD_LAYER names. */
export async function containerd2Layer() {
  const extract = async (draft) =>
    run(thisMachine(), script(extractScript, draft, await aptOption(thisMachine(), scratchFolder())));
  return process.env.CONTAINERD_LAYER ?? cachedFolder("containerd-forky", extract);
}

const enterScript = `
mount -t tmpfs tmpfs "$1" && cd "$1" && mkdir upper work root
mount -t overlay overlay -o "lowerdir=$2,upperdir=upper,workdir=work" root
for folder in run var/lib tmp; do mount -t tmpfs tmpfs "root/$folder"; done
mount -t proc proc root/proc && mount -t sysfs -o ro sysfs root/sys && mount --rbind /dev root/dev
ip link set lo up
read -r pid _ </proc/self/stat
exec chroot root bash -c 'echo "$0" && read -r' "$pid"`;

/** The node's root file system under `layers`, with no init, in namespaces of its own until the test ends. */
export const sandbox = (...layers) => sandboxIn(["--mount", "--net", "--pid"], layers);

/** The same in the network of the tests, so that it reaches their servers. */
export const sandboxOnLoopback = (...layers) => sandboxIn(["--mount", "--pid"], layers);

async function sandboxIn(namespaces, layers) {
  const lower = [...layers, await nodeRoot()].join(":");
  const keeper = startProcess([
    "unshare",
    ...namespaces,
    "--kill-child",
    ...script(enterScript, scratchFolder(), lower),
  ]);
  keeper.stderr.pipe(process.stderr);
  const pid = String((await once(keeper.stdout, "data"))[0]).trim();
  onTestFinished(async () => {
    keeper.stdin.end();
    await keeper.exited;
  });
  const path = ["/usr/local/bin", "/usr/bin", "/usr/sbin"].join(":");
  const enter = ["nsenter", `--target=${pid}`, ...namespaces, "--root", "--wd", "env", "-i", `PATH=${path}`];
  const host = { label: "the sandbox", start: (argv) => thisMachine().start([...enter, ...argv]) };
  const sh = async (line) => (await run(host, script(line))).trim();

  /** Returns what it has logged by the time that it answers. */
  async function startContainerd() {
    await sh("containerd &>/run/containerd.log </dev/null &");
    const state = async () =>
      (await attempt(host, ["grep", "-cE", "^containerd: |successfully booted", "/run/containerd.log"])).status;
    await expect.poll(state, { interval: 100 }).toBe(0);
    return sh("cat /run/containerd.log");
  }
  return { host, sh, startContainerd };
}
