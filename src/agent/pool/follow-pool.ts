import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { writeFiles } from "../../clients/host/files.ts";
import { using } from "../../clients/http.ts";
import { KubeClient } from "../../clients/kube/client.ts";
import { nodePath, summariseNode, type Node } from "../../clients/kube/objects.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { nodeIpOf } from "../../kubeadm/node-configuration.ts";
import { turnAnnotation, type AgentReport } from "../../node/agent-report.ts";
import { gatherFacts, type Facts } from "../../node/facts.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { changeOrUndo } from "../../node/undo.ts";
import { redact } from "../../redact.ts";
import { restartKubelet, rewriteKubelet } from "../../resources/kubelet/rewrite.ts";
import { markChanges } from "../../resources/membership/labels-and-taints.ts";
import { provideImages } from "../../resources/runtime/images.ts";
import { decodePoolDocument, encodePoolDocument, type PoolDocument } from "../../resources/self-join/pool-document.ts";
import { stageVersion, unstageVersion } from "../../resources/software/programs.ts";
import { encodeRecord } from "../../stored.ts";
import { ownLogin, throughBalancer } from "../follow-nodes.ts";
import { readProgress } from "../report.ts";
import { addressesOf, downloadsFolder, imageNeedsOf, kubeadmOptions, type PoolRun } from "./context.ts";
import { fetchDocument } from "./fetch.ts";
import { joinCluster } from "./join.ts";
import { configureOwnOs, installOwnSoftware, placeOwnFiles, updateAgents } from "./set-up.ts";

/** Joins the cluster; or takes up the pool's document, if it is this node's turn; or keeps to the one that it has. */
export async function followPool(run: PoolRun): Promise<void> {
  if (!existsSync(nodePaths.record)) await joinCluster(run);
  const login = await ownLogin();
  if (!login) throw new KeeladmError("the kubelet has no client certificate");
  await using(throughBalancer(login.credentials), async (http) => {
    const api = new KubeClient(http, { seconds: 20, signal: run.signal });
    if (existsSync(nodePaths.bootstrapToken)) return finishJoining(run, api, login.name);
    const progress = await readProgress();
    // With the API away, the node still keeps to what it has.
    const node = await api.get<Node>(nodePath(login.name)).catch(() => undefined);
    const turn = node?.metadata.annotations?.[turnAnnotation];
    if (turn !== undefined && (turn !== progress.turn || progress.working)) await takeTurn(run, api, progress, turn);
    // After a failed turn the node is partly new, and going back and forth would only restart its units.
    else if (!progress.working && progress.failure === undefined) await applyDocument(run, await readApplied());
  });
  await rm(downloadsFolder, { recursive: true, force: true });
}

async function readApplied(): Promise<PoolDocument> {
  return decodePoolDocument(await readFile(nodePaths.poolDocument, "utf8"), nodePaths.poolDocument);
}

/** The token goes only once the node has its own certificate, and its Node has answered to that. */
async function finishJoining({ log }: PoolRun, api: KubeClient, name: string): Promise<void> {
  const pool = { ...(await readApplied()).pool, role: "worker" } as const;
  await api.update<Node>(nodePath(name), (node) => ({
    metadata: markChanges(pool, summariseNode(node)).patch.metadata,
  }));
  await rm(nodePaths.bootstrapToken);
  log(`joined as ${name}`);
}

/** A failure is reported and not tried again, since each try may restart the kubelet. The next `apply` gives a new turn. */
async function takeTurn(run: PoolRun, api: KubeClient, { applied }: AgentReport, turn: string): Promise<void> {
  const save = (report: AgentReport): Promise<void> =>
    writeFiles(run.host, [{ path: nodePaths.poolProgress, content: encodeRecord({ applied, turn, ...report }) }]);
  await save({ working: true });
  try {
    const document = await fetchDocument(run, api);
    if (!document) return;
    await applyDocument(run, document);
    await writeFiles(run.host, [{ path: nodePaths.poolDocument, content: encodePoolDocument(document) }]);
    await save({ applied: document.revision });
    run.log(`applied revision ${document.revision}`);
  } catch (error) {
    const failure = redact(messageOf(error));
    run.log(failure);
    await save({ failure: failure.slice(0, 2000) });
  }
}

/** The agents come before the pool's files, so that a unit of the user's which fails cannot keep them from being updated. */
async function applyDocument(run: PoolRun, document: PoolDocument): Promise<void> {
  const facts = await gatherFacts(run.host);
  await configureOwnOs(run, facts, document);
  await updateAgents(run, facts, document);
  await installOwnSoftware(run, facts, document);
  await placeOwnFiles(run, facts, document);
  await updateKubelet(run, facts, document);
}

async function updateKubelet(run: PoolRun, facts: Facts, document: PoolDocument): Promise<void> {
  const [{ host, signal }, { record }, { version }] = [run, facts, document];
  const wanted = { version, ...document.pool.kubelet };
  if (!record || (isDeepStrictEqual(record.kubelet, wanted) && !facts.interrupted)) return;
  if (version !== record.kubelet.version && !facts.stagedVersions.includes(version)) {
    const needs = imageNeedsOf(run, document);
    await stageVersion(host, version, await needs.source(), (kubeadm) => provideImages(host, { ...needs, kubeadm }));
  }
  const [address, secondAddress] = addressesOf(facts, document);
  const change = {
    current: record.kubelet,
    wanted,
    nodeIp: nodeIpOf({ address, secondAddress }),
    localHost: facts.localHost,
  };
  const timeout = { seconds: document.timeouts.component, signal };
  await changeOrUndo(host, signal, {
    subject: "kubelet",
    async make() {
      await rewriteKubelet(host, change, kubeadmOptions(run));
      await restartKubelet(host, timeout);
      await writeFiles(host, [recordFile("record", { ...record, kubelet: wanted })]);
    },
    revert: () => restartKubelet(host, timeout),
  });
  await unstageVersion(host, version);
}
