import { writeFiles } from "../../../clients/host/files.ts";
import { script, type Argv, type Host } from "../../../clients/host/host.ts";
import { exclusively } from "../../../clients/host/lock.ts";
import { attempt, lastLines, run } from "../../../clients/host/run.ts";
import { shell } from "../../../clients/host/shell.ts";
import { ConnectionError } from "../../../clients/ssh/errors.ts";
import { KeeladmError, messageOf } from "../../../errors.ts";
import { components } from "../../../kubeadm/paths.ts";
import { awaitHealthy } from "../../../node/components.ts";
import { nodePaths, units } from "../../../node/paths.ts";
import { encodeRecord } from "../../../stored.ts";
import type { Timeout } from "../../../wait.ts";
import { keepSandboxImage } from "../../runtime/images.ts";
import { keepingComponents } from "../../runtime/keep-components.ts";
import { keepOriginals, keepScriptFor, originalsOf, putBackFunctionFor } from "../../runtime/originals.ts";
import copyScript from "./copy-staged.sh";
import type { InstalledPart, PartUpgrade } from "./facts.ts";
import { writeReceipt } from "./install.ts";
import { stagedNameOf, upgradeRecordPath, upgradeUndo } from "./places.ts";
import restartAgentText from "./restart-agent.sh";
import startContainerdScript from "./start-containerd.sh";
import { tryPod, type TrialNetwork } from "./trial-pod.ts";
import { containerdAmong } from "./wanted.ts";

export interface Exchange {
  readonly parts: readonly PartUpgrade[];
  /** All that is keeladm's on the host now. */
  readonly own: readonly InstalledPart[];
  readonly hasJoined: boolean;
  readonly hasComponents: boolean;
  /** `undefined` on a node that could start no pod before, either. */
  readonly trial: TrialNetwork | undefined;
}

const keepForUndo = keepScriptFor(upgradeUndo);
const putBackScript = `${putBackFunctionFor(upgradeUndo)}
put_back '*'`;
const restartAgentScript = shell(restartAgentText, { agent_unit: units.agent });

// The record goes first and alone, since what is left without it is never taken up again.
const endScript = `
sync && rm -f ${upgradeRecordPath}
rm -rf ${upgradeUndo} "$@"`;

const stagedFolderOf = (upgrade: PartUpgrade): string => `${nodePaths.versions}/${stagedNameOf(upgrade)}`;

async function pathsOf(host: Host, parts: readonly PartUpgrade[]): Promise<string[]> {
  if (parts.length === 0) return [];
  const found = await run(host, ["find", ...parts.map(stagedFolderOf), "!", "-type", "d", "-printf", "/%P\\0"]);
  return found.split("\0").filter(Boolean);
}

/** Each step keeps the first copy that it made, so a run that was killed anywhere still has the way back. */
async function keepOldPrograms(host: Host, parts: readonly PartUpgrade[]): Promise<void> {
  const [paths, hostsOwn] = [
    await pathsOf(host, parts),
    await pathsOf(
      host,
      parts.filter(({ takesOver }) => takesOver),
    ),
  ];
  await run(host, exclusively(script(`\n[[ -e ${upgradeRecordPath} ]] || rm -rf ${upgradeUndo}`)));
  await writeFiles(host, [{ path: upgradeRecordPath, content: encodeRecord({ parts }) }]);
  // An upgrade that is undone leaves no originals either, or destroy would put them over what the user installs later.
  const originals = originalsOf(hostsOwn);
  await run(host, exclusively(script(keepForUndo, ...paths, ...originals)));
  await keepOriginals(host, hostsOwn);
}

/** For a script that says in its own words why it fails. */
async function runExplained(host: Host, argv: Argv): Promise<void> {
  const { status, stderr } = await attempt(host, exclusively(argv));
  if (status !== 0) throw new KeeladmError(lastLines(stderr, 4).join("\n").trim() || `status ${status}`);
}

/** Makes the programs that are installed take effect. runc and the CNI plugins are started anew for each pod. */
async function restart(host: Host, { parts, hasJoined, hasComponents }: Exchange, timeout: Timeout): Promise<void> {
  if (hasJoined && parts.some(({ part }) => part === "node")) await runExplained(host, script(restartAgentScript));
  if (!containerdAmong(parts)) return;
  const start = async (): Promise<void> => {
    await runExplained(host, script(startContainerdScript, hasJoined ? "joined" : "new"));
    if (hasJoined) await keepSandboxImage(host);
  };
  if (!hasComponents) return start();
  await keepingComponents(host, timeout, start);
  await awaitHealthy(host, components, timeout);
}

/** Puts staged parts to work, or leaves the node with those that it had. */
export async function exchangeParts(host: Host, exchange: Exchange, timeout: Timeout): Promise<void> {
  const { parts, trial } = exchange;
  const end = (): Promise<string> => run(host, exclusively(script(endScript, ...parts.map(stagedFolderOf))));
  const stopsTheRun = (error: unknown): boolean => timeout.signal.aborted || error instanceof ConnectionError;
  // A program with no receipt is known by when it was made, which neither an upgrade nor its undoing keeps.
  for (const installed of exchange.own) await writeReceipt(host, installed);
  try {
    await keepOldPrograms(host, parts);
    await run(host, exclusively(script(copyScript, ...parts.map(stagedFolderOf))));
    await restart(host, exchange, timeout);
    const image = trial && (await keepSandboxImage(host));
    if (trial && image) await tryPod(host, image, trial, timeout);
  } catch (cause) {
    if (stopsTheRun(cause)) throw cause;
    const failure = `with ${parts.map(({ part, to }) => `${part} ${to}`).join(", ")}: ${messageOf(cause)}`;
    await run(host, exclusively(script(putBackScript)));
    await restart(host, exchange, timeout).catch(async (second: unknown) => {
      if (stopsTheRun(second)) throw second;
      // The cause is another, then, and an upgrade that stayed open would come before each repair of that.
      await end();
      throw new KeeladmError(`${failure}\nThe old programs were put back, and failed too: ${messageOf(second)}`, {
        cause,
      });
    });
    await end();
    throw new KeeladmError(failure, { cause, hint: "Its old programs are back and running." });
  }
  await end();
}
