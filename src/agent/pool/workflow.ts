import { readFile } from "node:fs/promises";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { nodePath } from "../../clients/kube/objects.ts";
import { onHost } from "../../engine/change.ts";
import { reconcile } from "../../engine/reconcile.ts";
import { check, type Resource, type Resources } from "../../engine/resource.ts";
import { messageOf } from "../../errors.ts";
import { nodeLocalEndpoint } from "../../kubeadm/paths.ts";
import { poolLabel } from "../../node/agent-report.ts";
import { joinArguments, joinFiles, runToJoin } from "../../node/join.ts";
import { pendingRecordFile } from "../../node/kubeadm-files.ts";
import { nodePaths } from "../../node/paths.ts";
import type { PoolContents } from "../../resources/files/pool-contents.ts";
import { poolFiles } from "../../resources/files/resource.ts";
import { baselines } from "../../resources/kubelet/baselines.ts";
import { kubeletSettings } from "../../resources/kubelet/files.ts";
import { kubelets } from "../../resources/kubelet/update.ts";
import { identityProblems } from "../../resources/machine/identity.ts";
import { stamps } from "../../resources/machine/stamps.ts";
import { brokenNodes } from "../../resources/membership/join.ts";
import { operatingSystems } from "../../resources/os/resource.ts";
import { preflightChecks } from "../../resources/preflight/resource.ts";
import { encodePoolDocument, type PoolDocument } from "../../resources/self-join/pool-document.ts";
import { services, type DesiredServices } from "../../resources/services/resource.ts";
import { stoppedServices } from "../../resources/services/stopped.ts";
import { software, stagedVersions } from "../../resources/software/resource.ts";
import { earlyRuntimeUpgrades, runtimeUpgrades } from "../../resources/software/runtime-parts/resource.ts";
import { ownershipOf } from "../../resources/software/runtime-parts/self-joined.ts";
import { runtimeSettings } from "../../resources/software/runtime-settings.ts";
import { mustJoin, reachedNodes, type ClusterState } from "../../state/cluster-state.ts";
import { registrationOf, wantedRecord } from "../../state/node-settings.ts";
import { encodeRecord } from "../../stored.ts";
import type { PoolRun } from "./context.ts";
import { driverInPlace } from "./driver.ts";
import { earlierCertificate, putEarlierCertificateBack } from "./earlier-certificate.ts";

const checks = [check("machine", identityProblems), preflightChecks];

/** These restart the kubelet or containerd, which only `apply` may decide: it asks, drains, and goes within `maxUnavailable`. */
const [repairs, updates] = [
  [runtimeSettings, kubeletSettings],
  [...runtimeUpgrades, stagedVersions, kubelets],
];

// `apply` has asked before it rolled the document out.
const confirm = (): boolean => true;

const desiredOf = ({ agentSource }: PoolRun, document: PoolDocument): DesiredServices => ({
  agentSource,
  contents: new Map([[document.pool.name, contentsOf(document)]]),
});

export async function joinWith(run: PoolRun, document: PoolDocument, token: string): Promise<void> {
  const desired = desiredOf(run, document);
  const resources = [
    ...checks,
    stamps("worker", document.clusterUid),
    earlierCertificate,
    brokenNodes,
    software(),
    earlyRuntimeUpgrades(),
    poolFiles(desired.contents, "new"),
    operatingSystems,
    services(desired),
    ownProgram(run),
    joinedByToken(document, token),
  ];
  await reconcile(driverInPlace(run, document, undefined), { resources }, { confirm });
}

/** Brings a node that has joined to its pool's document. */
export async function keepTo(
  run: PoolRun,
  document: PoolDocument,
  api: KubeClient,
  occasion: "rollout" | "check",
): Promise<void> {
  const desired = desiredOf(run, document);
  const inRollout = (resources: Resources): Resources => (occasion === "rollout" ? resources : []);
  const resources = [
    ...checks,
    software(),
    earlyRuntimeUpgrades(),
    operatingSystems,
    // The agents come before the pool's files, so that a unit of the user's which fails cannot keep them from being updated.
    services(desired),
    ownProgram(run),
    poolFiles(desired.contents, "joined"),
    ...inRollout(repairs),
    stoppedServices,
    ...inRollout(updates),
    baselines,
  ];
  let last: ClusterState | undefined;
  await reconcile(
    driverInPlace(run, document, api),
    { resources },
    { confirm, review: (_, state) => void (last = state) },
  );
  // With the API away, the node still keeps to what it has.
  for (const node of last ? reachedNodes(last) : [])
    await api
      .patch(nodePath(node.name), { metadata: { annotations: ownershipOf(node) } })
      .catch((error: unknown) => run.log(messageOf(error)));
}

/** What a rollout would do to this node, in words. Empty if nothing. */
export async function driftFrom(run: PoolRun, document: PoolDocument): Promise<string> {
  const { actions } = await reconcile(
    driverInPlace(run, document, undefined),
    { resources: [...repairs, ...updates] },
    { dryRun: true },
  );
  return actions.map(({ reason }) => reason).join("; ");
}

function contentsOf({ files, hooks, proxy }: PoolDocument): PoolContents {
  const decoded = <T extends { readonly base64: string }>({
    base64,
    ...entry
  }: T): Omit<T, "base64"> & { content: Buffer } => ({
    ...entry,
    content: Buffer.from(base64, "base64"),
  });
  return { files: files.map(decoded), hooks: hooks.map(decoded), proxy };
}

const installProgram = onHost<string>("update-pool-agent", async (host, program) =>
  writeFiles(host, [{ path: nodePaths.poolAgent, content: await readFile(program), mode: 0o644 }]),
);

/** A new pool agent takes the old one's place once the node agent that it carries has stayed up. */
const ownProgram = ({ program }: PoolRun): Resource => ({
  name: "self-join",
  diff: ({ listed }) => ({
    changes:
      program === nodePaths.poolAgent
        ? []
        : listed.map((node) => installProgram(node, program, { reason: "it has a successor", once: true })),
  }),
});

const joinByToken = onHost<readonly HostFile[]>("join-node", async (host, files, { kubeadm, signal }) => {
  await writeFiles(host, files);
  await putEarlierCertificateBack(host);
  await runToJoin(host, joinArguments, kubeadm, signal);
});

const joinedByToken = (document: PoolDocument, token: string): Resource => ({
  name: "node",
  diff: (state) => ({
    changes: state.listed.filter(mustJoin).map((node) => {
      const { kubelet, labels, name: pool } = document.pool;
      const pairs = Object.entries({ ...labels, [poolLabel]: pool }).map((pair) => pair.join("="));
      const extraArgs = {
        ...kubelet.extraArgs,
        "node-labels": [kubelet.extraArgs["node-labels"] ?? [], pairs].flat().join(","),
      };
      const registration = { ...registrationOf(state, node), kubelet: { ...kubelet, extraArgs } };
      const endpoint = document.configuration.controlPlaneEndpoint ?? nodeLocalEndpoint;
      const files = [
        { path: nodePaths.poolDocument, content: encodePoolDocument(document) },
        { path: nodePaths.poolProgress, content: encodeRecord({ applied: document.revision }) },
        pendingRecordFile(wantedRecord(state, node)),
        ...joinFiles(document.version, registration, { endpoint, ca: state.authority ?? "", token }),
      ];
      return joinByToken(node, files, { reason: "it joins as a worker", once: true });
    }),
  }),
});
