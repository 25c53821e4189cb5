import { posix } from "node:path";
import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import { nodePaths } from "../../node/paths.ts";
import { printFiles } from "../../node/probed-files.ts";

/** Holds the files as they were, from before a change until containerd has come back with it. */
export const containerdUndo = `${nodePaths.state}/containerd-undo`;

/** Which settings of `runtime.configuration` keeladm has written, and what they replaced. */
export const runtimeRecordPath = `${nodePaths.state}/runtime.json`;

/** The main file, and every file that a string in it names. Which of those it imports is for the TOML parser to say. */
export const printContainerdConfig = `[[ ! -e ${containerdConfigPath} ]] || { ${printFiles(containerdConfigPath)}
    [[ $text != *imports* ]] || (cd ${posix.dirname(containerdConfigPath)}
      ${printFiles(`$(grep -oP "[\\"']\\K[^\\"' ]+\\.toml(?=[\\"'])" ${containerdConfigPath})`)}); }`;
