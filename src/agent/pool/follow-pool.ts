import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { writeFiles } from "../../clients/host/files.ts";
import { using } from "../../clients/http.ts";
import { KubeClient } from "../../clients/kube/client.ts";
import { nodePath, summariseNode, type Node } from "../../clients/kube/objects.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { rolloutAnnotation, type AgentReport } from "../../node/agent-report.ts";
import { nodePaths } from "../../node/paths.ts";
import { redact } from "../../redact.ts";
import { labelChanges } from "../../resources/membership/labels-and-taints.ts";
import { decodePoolDocument, encodePoolDocument, type PoolDocument } from "../../resources/self-join/pool-document.ts";
import { encodeRecord } from "../../stored.ts";
import { ownClientCertificate, throughBalancer } from "../api.ts";
import { openTaskIn, readProgress, readTaskProgress } from "../report.ts";
import { downloadsFolder, type PoolRun } from "./context.ts";
import { fetchDocument } from "./fetch.ts";
import { joinCluster } from "./join.ts";
import { takeTask } from "./tasks.ts";
import { driftFrom, keepTo } from "./workflow.ts";

/** Joins the cluster; or does a task or takes up the pool's document, if it is asked to; or keeps to the one that it has. */
export async function followPool(run: PoolRun): Promise<void> {
  if (!existsSync(nodePaths.record)) await joinCluster(run);
  const certificate = await ownClientCertificate();
  if (!certificate) throw new KeeladmError("the kubelet has no client certificate");
  await using(throughBalancer(certificate.credentials), async (http) => {
    const api = new KubeClient(http, { seconds: 20, signal: run.signal });
    if (existsSync(nodePaths.bootstrapToken)) return finishJoining(run, api, certificate.name);
    const progress = await readProgress();
    // With the API away, the node still keeps to what it has.
    const node = await api.get<Node>(nodePath(certificate.name)).catch(() => undefined);
    const rollout = node?.metadata.annotations?.[rolloutAnnotation];
    const task = openTaskIn(node?.metadata.annotations ?? {}, await readTaskProgress());
    if (task) await takeTask(task, { ...run, api, node: certificate.name, document: await readApplied() });
    else if (rollout !== undefined && (rollout !== progress.turn || progress.working))
      await takeRollout(run, api, progress, rollout);
    // After a failed rollout the node is partly new, and going back and forth would only restart its units.
    else if (!progress.working && progress.failure === undefined) await checkNode(run, api);
  });
  await rm(downloadsFolder, { recursive: true, force: true });
}

/** What it may not put right by itself, it reports. The next `plan` then shows that. */
async function checkNode(run: PoolRun, api: KubeClient): Promise<void> {
  const document = await readApplied();
  await keepTo(run, document, api, "check");
  const drift = await driftFrom(run, document);
  if (drift)
    await writeFiles(run.host, [{ path: nodePaths.poolDrift, content: encodeRecord({ drift: drift.slice(0, 2000) }) }]);
  else await rm(nodePaths.poolDrift, { force: true });
}

async function readApplied(): Promise<PoolDocument> {
  return decodePoolDocument(await readFile(nodePaths.poolDocument, "utf8"), nodePaths.poolDocument);
}

/** The token goes only once the node has its own certificate, and its Node has answered to that. */
async function finishJoining({ log }: PoolRun, api: KubeClient, name: string): Promise<void> {
  const pool = { ...(await readApplied()).pool, role: "worker" } as const;
  await api.update<Node>(nodePath(name), (node) => ({
    metadata: labelChanges(pool, summariseNode(node)).patch().metadata,
  }));
  await rm(nodePaths.earlierCertificate, { force: true });
  await rm(nodePaths.bootstrapToken);
  log(`joined as ${name}`);
}

/** A failure is reported and not tried again, since each try may restart the kubelet. The next `apply` rolls it out again. */
async function takeRollout(run: PoolRun, api: KubeClient, { applied }: AgentReport, rollout: string): Promise<void> {
  const save = (report: AgentReport): Promise<void> =>
    writeFiles(run.host, [
      { path: nodePaths.poolProgress, content: encodeRecord({ applied, turn: rollout, ...report }) },
    ]);
  await save({ working: true });
  try {
    const document = await fetchDocument(run, api);
    if (!document) return;
    await keepTo(run, document, api, "rollout");
    await rm(nodePaths.poolDrift, { force: true });
    await writeFiles(run.host, [{ path: nodePaths.poolDocument, content: encodePoolDocument(document) }]);
    await save({ applied: document.revision });
    run.log(`applied revision ${document.revision}`);
  } catch (error) {
    const failure = redact(messageOf(error));
    run.log(failure);
    await save({ failure: failure.slice(0, 2000) });
  }
}
