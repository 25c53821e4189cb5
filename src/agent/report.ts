import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { sha256 } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { nodePath, type Node, type TextMap } from "../clients/kube/objects.ts";
import { messageOf, unlessMissing } from "../errors.ts";
import {
  heartbeatAnnotation,
  heartbeatSeconds,
  nodeLeasesPath,
  reportAnnotation,
  rolloutAnnotation,
  type AgentReport,
} from "../node/agent-report.ts";
import { nodePaths, poolUnit } from "../node/paths.ts";
import { decodeRecord } from "../stored.ts";
import { asNode } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";

const tickMs = 1000;
/** How soon a file that someone changed on a self-joined node is put back. */
const poolCheckSeconds = 300;

export const joinsByItself = (): boolean => existsSync(nodePaths.poolAgent);

async function readReport(path: string): Promise<AgentReport> {
  const text = await unlessMissing(readFile(path, "utf8"));
  return text === undefined ? {} : decodeRecord<AgentReport>(text, path);
}

export const readProgress = (): Promise<AgentReport> => readReport(nodePaths.poolProgress);

/** Shows in the cluster that the agent is alive and what it has applied, and starts the pool agent when that is due. */
export async function keepReporting(
  host: Host,
  ownNode: () => Node | undefined,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const complain = withoutRepeats(log);
  const ownFiles = await Promise.all([nodePaths.agent, nodePaths.agentConfig].map((path) => readFile(path)));
  const installed = { applied: sha256(Buffer.concat(ownFiles)).slice(0, 8) };
  const since = (time: number): number => (performance.now() - time) / 1000;
  let [renewedAt, checkedAt] = [-Infinity, performance.now()];
  for (;;) {
    await sleep(tickMs, undefined, { signal });
    const { name, annotations = {} } = ownNode()?.metadata ?? {};
    if (name === undefined) continue;
    try {
      const report: AgentReport = joinsByItself()
        ? { ...(await readProgress()), ...(await readReport(nodePaths.poolDrift)) }
        : installed;
      const hasRollout = (annotations[rolloutAnnotation] ?? report.turn) !== report.turn || report.working;
      if (joinsByItself() && since(checkedAt) > (hasRollout ? 2 : poolCheckSeconds)) {
        checkedAt = performance.now();
        await run(host, ["systemctl", "start", poolUnit]);
      }
      if (annotations[reportAnnotation] !== JSON.stringify(report))
        await annotate(nodePath(name), { [reportAnnotation]: JSON.stringify(report) }, signal);
      if (since(renewedAt) < heartbeatSeconds) continue;
      await annotate(`${nodeLeasesPath}/${name}`, { [heartbeatAnnotation]: new Date().toISOString() }, signal);
      renewedAt = performance.now();
    } catch (error) {
      complain(`cannot report: ${messageOf(error)}`);
    }
  }
}

const annotate = (path: string, annotations: TextMap, signal: AbortSignal): Promise<unknown> =>
  asNode((api) => api.patch(path, { metadata: { annotations } }), signal);
