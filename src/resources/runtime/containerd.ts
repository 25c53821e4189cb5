import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { attempt, lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { KeeladmError } from "../../errors.ts";
import { parseFiles } from "../../node/probed-files.ts";
import { containerdRestartDue, printContainerdConfig } from "./configuration-files.ts";
import { amendContainerdConfig, type DesiredContainerd } from "./containerd-changes.ts";
import { keepOriginals, keptFiles, lastChange, putBackFunction } from "./originals.ts";
import restartText from "./restart-containerd.sh";

const restartScript = shell(
  restartText,
  { last_change: lastChange, containerd_restart_due: containerdRestartDue },
  putBackFunction,
);

const modesScript = `
for path; do stat -L -c %a -- "$path"; done`;

/** A file keeps its mode, since it may hold logins. */
async function amendedFiles(host: Host, desired: DesiredContainerd, version: string | undefined): Promise<HostFile[]> {
  const files = amendContainerdConfig(
    parseFiles(await run(host, script(`\n${printContainerdConfig}`))),
    desired,
    version,
  );
  const modes = lines(await run(host, script(modesScript, ...files.map(({ path }) => path))));
  return files.map(({ path, content }, index) => ({
    path,
    content: `# keeladm changed this for Kubernetes. The original is ${keptFiles}${path}, and destroy puts it back.\n${content}`,
    mode: Number.parseInt(modes[index] ?? "600", 8),
  }));
}

/** Makes the containerd that a host came with serve Kubernetes. `first` is the file for one that has none. */
export async function reconfigureContainerd(
  host: Host,
  desired: DesiredContainerd,
  version: string | undefined,
  first: HostFile | undefined,
): Promise<void> {
  const files = first ? [first] : await amendedFiles(host, desired, version);
  await keepOriginals(
    host,
    files.map(({ path }) => path),
  );
  await writeFiles(host, [{ path: containerdRestartDue, content: "" }, ...files]);
  const { status, stdout, stderr } = await attempt(host, exclusively(script(restartScript)));
  if (status === 0) return;
  throw new KeeladmError(
    `its containerd does not serve Kubernetes with the changed settings: ${stdout.trim() || stderr.trim()}`,
    {
      hint: `Its own are back. Correct ${containerdConfigPath}, or move it away and keeladm writes one.`,
    },
  );
}
