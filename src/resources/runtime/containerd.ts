import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { attempt, lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { StaleChangeError } from "../../engine/change.ts";
import { KeeladmError } from "../../errors.ts";
import { parseFiles, printFiles } from "../../node/probed-files.ts";
import type { Table } from "../../spec/containerd/settings.ts";
import { containerdUndo, printContainerdConfig, runtimeRecordPath } from "./configuration-files.ts";
import { amendContainerdConfig, type DesiredContainerd } from "./containerd-changes.ts";
import { keysOf, load, versionOf } from "./containerd-documents.ts";
import { isOwnFile, ownFileMark } from "./containerd-settings.ts";
import { keepOriginals, keepScriptFor, keptFiles, lastChange, originalsOf, putBackFunctionFor } from "./originals.ts";
import { decodeWritten, withSettings, writtenFile } from "./own-settings.ts";
import restartText from "./restart-containerd.sh";
import { requireKnown } from "./unknown-settings.ts";

export interface Reconfiguration {
  readonly desired: DesiredContainerd;
  readonly version: string | undefined;
  /** The file for a containerd that has none. */
  readonly first?: HostFile | undefined;
  /** `runtime.configuration`. Without it, the settings that it has brought stay. */
  readonly configuration?: Readonly<Table> | undefined;
}

const [keepForUndo, putBack] = [keepScriptFor(containerdUndo), putBackFunctionFor(containerdUndo)];
const restartScript = shell(restartText, { originals_changed: lastChange, undo_dir: containerdUndo }, putBack);

// A run that was killed may have written some files and not others, so the next starts from where that one did.
const readScript = `${putBack}
put_back '*'
${printContainerdConfig}
${printFiles(runtimeRecordPath)}`;

const modesScript = `
for path; do stat -L -c %a -- "$path" 2>/dev/null || echo 644; done`;

/** A file keeps its mode, since it may hold logins. */
async function asReplacements(
  host: Host,
  changed: readonly HostFile[],
  found: readonly HostFile[],
): Promise<HostFile[]> {
  const modes = lines(await run(host, script(modesScript, ...changed.map(({ path }) => path))));
  return changed.map(({ path, content }, index) => {
    const heading = isOwnFile(found.find((file) => file.path === path))
      ? `${ownFileMark}, and keeps the cluster file's runtime.configuration in it.`
      : `# keeladm changed this for Kubernetes. The original is ${keptFiles}${path}, and destroy puts it back.`;
    return { path, content: `${heading}\n${content}`, mode: Number.parseInt(modes[index] ?? "600", 8) };
  });
}

/** A later file takes the place of an earlier one with its path. */
const overlaid = (...files: readonly HostFile[]): HostFile[] => [
  ...new Map(files.map((file) => [file.path, file])).values(),
];

async function filesToWrite(
  host: Host,
  { desired, version, first, configuration }: Reconfiguration,
): Promise<HostFile[]> {
  const read = parseFiles(await run(host, exclusively(script(readScript))));
  const found = first ? [first] : read.filter(({ path }) => path !== runtimeRecordPath);
  if (found.length === 0) throw new StaleChangeError(`it has no ${containerdConfigPath}`);
  const amended = amendContainerdConfig(found, desired, version);
  const record = first ? undefined : read.find(({ path }) => path === runtimeRecordPath);
  const written = decodeWritten(record?.content ?? "", host.label);
  if (!configuration) return overlaid(...(first ? [first] : []), ...(await asReplacements(host, amended, found)));

  const fitted = overlaid(...found, ...amended);
  const own = withSettings(fitted, { configuration, written, desired, containerdVersion: version });
  await requireKnown(host, configuration, Math.max(...load(fitted.slice(0, 1)).map(versionOf)));
  const changed = await asReplacements(host, overlaid(...amended, ...own.files), found);
  return overlaid(...(first ? [first] : []), ...changed, writtenFile(own.written));
}

/** Makes containerd serve Kubernetes with the wanted settings, or leaves it with those that it had. */
export async function reconfigureContainerd(host: Host, wanted: Reconfiguration): Promise<void> {
  const files = await filesToWrite(host, wanted);
  const paths = files.map(({ path }) => path).filter((path) => path !== runtimeRecordPath);
  // A change that is undone leaves no original either, or destroy would put that over the user's correction.
  const originals = originalsOf(paths);
  await run(host, exclusively(script(keepForUndo, ...paths, runtimeRecordPath, ...originals, lastChange)));
  await keepOriginals(host, paths);
  await writeFiles(host, files);
  const plugins = keysOf(wanted.configuration?.plugins);
  const { status, stdout, stderr } = await attempt(host, exclusively(script(restartScript, ...plugins)));
  if (status === 0) return;
  const cause = keysOf(wanted.configuration).length > 0 ? "runtime.configuration" : undefined;
  throw new KeeladmError(
    `its containerd does not serve Kubernetes with the changed settings: ${stdout.trim() || stderr.trim()}`,
    {
      hint: `Its earlier ones are back. Correct ${cause ?? `${containerdConfigPath}, or move it away and keeladm writes one`}.`,
    },
  );
}
