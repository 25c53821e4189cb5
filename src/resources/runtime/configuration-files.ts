import { posix } from "node:path";
import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import { printFiles } from "../../node/probed-files.ts";

/** On tmpfs, since a reboot restarts it too. */
export const containerdRestartDue = "/run/keeladm-containerd-restart-due";

/** The main file, and every file that a string in it names. Which of those it imports is for the TOML parser to say. */
export const printContainerdConfig = `[[ ! -e ${containerdConfigPath} ]] || { ${printFiles(containerdConfigPath)}
    [[ $text != *imports* ]] || (cd ${posix.dirname(containerdConfigPath)}
      ${printFiles(`$(grep -oP "[\\"']\\K[^\\"' ]+\\.toml(?=[\\"'])" ${containerdConfigPath})`)}); }`;
