import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { attempt, lastLines } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { KeeladmError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Hook } from "./pool-contents.ts";
import hookText from "./run-hook.sh";

// Not under /run or /tmp, which often allow no programs.
const [hookPath, logPath] = [`${nodePaths.state}/hook`, `${nodePaths.state}/hook.log`];
const hookSeconds = 1800;

const hookScript = shell(hookText, { hook_path: hookPath, hook_log: logPath, hook_seconds: hookSeconds });

export async function runHooks(
  host: Host,
  hooks: readonly Hook[],
  names: Record<"cluster" | "pool" | "node" | "address", string>,
): Promise<void> {
  const assignments = Object.entries(names).map(([name, value]) => `KEELADM_${name.toUpperCase()}=${value}`);
  for (const { name, content } of hooks) {
    await writeFiles(host, [{ path: hookPath, content, mode: 0o700 }]);
    const { status, stdout } = await attempt(host, exclusively(script(hookScript, ...assignments)));
    if (status !== 0)
      throw new KeeladmError([`the hook ${name} failed with status ${status}`, ...lastLines(stdout, 8)].join("\n"));
  }
}
