import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { condaProgram } from "./conda.ts";
import { scratchFolder } from "./machine.ts";

export const ageProgram = (name = "age") => condaProgram("age", "1.3.1", name);

/** A key from the real age-keygen. `flags` are that program's. */
export async function newAgeKey(...flags) {
  const [keygen, identityFile] = [await ageProgram("age-keygen"), join(scratchFolder(), "key.txt")];
  execFileSync(keygen, [...flags, "-o", identityFile], { stdio: "pipe" });
  return { identityFile, recipient: execFileSync(keygen, ["-y", identityFile], { encoding: "utf8" }).trim() };
}

/** Unpacks an encrypted backup with the real age and tar, checks it with sha256sum, and returns the folder. */
export async function openWithAge(path, identityFile) {
  const [folder, line] = [
    scratchFolder(),
    '"$0" --decrypt --identity "$1" "$2" | tar -x && sha256sum --check SHA256SUMS',
  ];
  execFileSync("bash", ["-eo", "pipefail", "-c", line, await ageProgram(), identityFile, path], { cwd: folder });
  return folder;
}
