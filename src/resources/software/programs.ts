import type { Recipient } from "../../artifacts/delivery/courier.ts";
import { nodePrograms, type Source } from "../../artifacts/source.ts";
import { writingTo } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { lines, run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { nodePaths } from "../../node/paths.ts";
import installText from "./install-programs.sh";

/**
 * Puts a version's programs on a host, beside those in use. Their folder appears only when all are there, and `alongside`
 * is done too, which is given the path of that version's kubeadm.
 */
export async function stageVersion(
  host: Recipient,
  version: string,
  source: Source,
  alongside?: (kubeadm: string) => Promise<void>,
): Promise<void> {
  const draft = `${nodePaths.versions}/.${version}`;
  // A program gets its name only when it is whole, so one that a killed run has sent need not be sent again.
  const sent = lines(await run(host, script(`\n[[ ! -e $1 ]] || ls "$1"`, draft)));
  for (const name of nodePrograms.filter((program) => !sent.includes(program)))
    await host.receive(source.file(name), writingTo(`${draft}/${name}`, 0o755));
  await alongside?.(`${draft}/kubeadm`);
  await run(host, ["mv", "-T", draft, `${nodePaths.versions}/${version}`]);
}

const installScript = shell(installText, { versions_dir: nodePaths.versions });

/** Puts staged programs in the place of the installed ones. One that is running carries on until it is restarted. */
export async function installPrograms(
  host: Host,
  version: string,
  names: readonly (typeof nodePrograms)[number][],
): Promise<void> {
  await run(host, exclusively(script(installScript, version, ...names)));
}

export async function unstageVersion(host: Host, version: string): Promise<void> {
  await run(host, ["rm", "-rf", `${nodePaths.versions}/${version}`]);
}
