import { containerdUnit } from "../../artifacts/runtime-files.ts";
import { sha256 } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { nodePaths } from "../../node/paths.ts";
import keepText from "./keep-originals.sh";
import putBackText from "./put-back.sh";
import restoreOriginalsText from "./restore-originals.sh";

/** What a host's own containerd and kubelet had, before keeladm changed it. */
export const originals = `${nodePaths.state}/originals`;
/** Each holds a copy of a path, or an empty file for one that did not exist. */
export const keptFiles = `${originals}/files`;
const absentFiles = `${originals}/absent`;
/** Where the originals of these paths are, or would be, kept. */
export const originalsOf = (paths: readonly string[]): string[] =>
  paths.flatMap((path) => [`${keptFiles}${path}`, `${absentFiles}${path}`]);
/** As new as keeladm's last change to them. */
export const lastChange = `${originals}/changed`;

const copiesIn = (folder: string): Record<string, string> => ({
  originals_dir: folder,
  kept_dir: `${folder}/files`,
  absent_dir: `${folder}/absent`,
});

export const keepScriptFor = (folder: string): string => shell(keepText, copiesIn(folder));

export const putBackFunctionFor = (folder: string): string =>
  shell(putBackText, { ...copiesIn(folder), last_change: `${folder}/changed` });

const keepScript = keepScriptFor(originals);

export async function keepOriginals(host: Host, paths: readonly string[]): Promise<void> {
  await run(host, exclusively(script(keepScript, ...paths)));
}

/** Empty files that say what the host's own kubelet was: all have `found`. */
export const kubeletWas = {
  found: `${originals}/kubelet-found`,
  enabled: `${originals}/kubelet-enabled`,
  started: `${originals}/kubelet-started`,
};

export const restoreOriginalsFunction: string = shell(
  restoreOriginalsText,
  {
    containerd_unit_path: containerdUnit.path,
    containerd_unit_sha256: sha256(containerdUnit.content),
    originals_dir: originals,
    kept_dir: keptFiles,
    absent_dir: absentFiles,
    kubelet_found: kubeletWas.found,
    kubelet_enabled: kubeletWas.enabled,
    kubelet_started: kubeletWas.started,
  },
  putBackFunctionFor(originals),
);
