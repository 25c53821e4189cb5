import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, lastLines, run } from "../../clients/host/run.ts";
import { KeeladmError } from "../../errors.ts";
import { waitUntilClear } from "../../wait.ts";
import createScript from "./create-container.sh";
import { runtimeConfig, type Container } from "./runtime-config.ts";
import windDownScript from "./wind-down.sh";

/** Returns the id of the first process, which waits for `startContainer`. */
export async function createContainer(machine: Host, container: Container): Promise<number> {
  const { id, folder, hostName } = container;
  const [, held] = /^CapBnd:\s*(\w+)/m.exec(await readFile("/proc/self/status", "utf8")) ?? [];
  await writeFile(join(folder, "config.json"), JSON.stringify(runtimeConfig(container, BigInt(`0x${held}`))));
  const layers = (await readdir(join(folder, "layers"))).sort().map((name) => `layers/${name}`);
  // The overlay is mounted in a namespace that only the container keeps alive, so it cannot be left behind.
  const { status } = await attempt(machine, [
    "unshare",
    "--mount",
    ...script(createScript, folder, layers.join(":"), id),
  ]);
  if (status !== 0) {
    throw new KeeladmError([`cannot start local host ${hostName}`, ...(await consoleTail(folder))].join("\n"), {
      hint: "KEELADM_HOME must be on a file system that can hold an overlay, such as ext4 or XFS.",
    });
  }
  return (JSON.parse(await run(machine, ["runc", "state", id])) as { pid: number }).pid;
}

export async function startContainer(machine: Host, id: string): Promise<void> {
  await run(machine, ["runc", "start", id]);
}

export async function consoleTail(folder: string, count = 8): Promise<string[]> {
  // What a host prints must not steer the user's terminal.
  const text = stripVTControlCharacters(await readFile(join(folder, "console.log"), "utf8"));
  return lastLines(text.replace(/[^\P{Cc}\n]/gu, ""), count);
}

/** `undefined` if runc knows no such container. */
export async function containerStatus(machine: Host, id: string): Promise<string | undefined> {
  const { status, stdout } = await attempt(machine, ["runc", "state", id]);
  return status === 0 ? (JSON.parse(stdout) as { status: string }).status : undefined;
}

// runc freezes a pod for a moment as it starts it. Under cgroup v1 one that is caught so cannot die until it is thawed.
const thawScript = `
find /sys/fs/cgroup/freezer -path "*/$1/*" -name freezer.state -exec sh -c 'for state; do echo THAWED >"$state"; done' - {} +`;

/**
 * As good as a power cut for its pods: the kernel ends every other process of the host along with its first. Before
 * that, what makes mounts, cgroups and namespaces is stopped, and the host's rules and links are removed in turn. So the
 * shared kernel has nothing half made to clear away, and little to do in the background while the next host boots.
 */
export async function removeContainer(machine: Host, id: string, signal: AbortSignal): Promise<void> {
  if ((await containerStatus(machine, id)) === undefined) return;
  await attempt(machine, ["runc", "exec", id, "timeout", "8", ...script(windDownScript)]);
  await killContainer(machine, id, signal);
}

/** runc knows a first process by its id and its start time, so this never hits one that has taken over the id. */
export async function killContainer(machine: Host, id: string, signal: AbortSignal): Promise<void> {
  await attempt(machine, ["runc", "kill", id, "KILL"]);
  const stillRunning = async (): Promise<string | undefined> => {
    if ((await containerStatus(machine, id)) !== "running") return undefined;
    await attempt(machine, script(thawScript, id));
    return "it still runs";
  };
  await waitUntilClear(stillRunning, { what: `${id} to stop`, seconds: 60, signal, intervalMs: 50 });
  await run(machine, ["runc", "delete", "--force", id]);
}
