import { readTextFile, writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { using } from "../../clients/http.ts";
import { apiConnection, KubeClient } from "../../clients/kube/client.ts";
import { credentialsIn } from "../../clients/kube/kubeconfig.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { foundingFlags } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths, ports } from "../../kubeadm/paths.ts";
import { unlessCrashing } from "../../node/join.ts";
import {
  controlPlaneFiles,
  kubeletPatchFile,
  pendingRecordFile,
  type KubeadmSettings,
} from "../../node/kubeadm-files.ts";
import { runKubeadm, runKubeadmToJoin } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import type { NodeRecord } from "../../node/records.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { foundersAmong } from "../../state/founders.ts";
import { kubeadmSettingsOf, wantedRecord } from "../../state/node-settings.ts";
import { allFinished, type Timeout } from "../../wait.ts";
import { chainServingCertificate } from "../pki/renew-certificates.ts";
import { grantRbac } from "./rbac.ts";

interface Start {
  readonly kubeadm: KubeadmSettings;
  readonly etcdFlags: readonly string[];
  readonly record: NodeRecord;
  /** An earlier attempt or a restore has left files, which kubeadm's checks would take for another cluster's. */
  readonly isResumed: boolean;
  /** Workers join beside `configure-cluster`, so whichever founder finishes first must have granted them their RBAC. */
  readonly grantsJoining: boolean;
  /** `start-etcd` has run. */
  readonly runsOnlyEtcd: boolean;
}

/** These concern the whole cluster, and `configure-cluster` does what is needed of them once. */
const clusterPhases = ["upload-certs", "addon", "show-join-command"];
const phasesToEtcd = ["preflight", "certs", "kubeconfig", "etcd", "kubelet-start"];
const phasesToApi = ["control-plane", "wait-control-plane", "kubelet-finalize"];
/**
 * These need the Node. A kubelet that has been waiting for the API tries to register only every 7 s, and kubelet-finalize
 * restarts it. So that goes first, where kubeadm has it last.
 */
const phasesWithNode = ["upload-config", "mark-control-plane", "bootstrap-token"];

const initWithout = (...phases: string[]): string[] => [
  "init",
  `--config=${nodePaths.kubeadmConfig}`,
  "--skip-token-print",
  `--skip-phases=${[...phases, ...clusterPhases].join(",")}`,
];

/** The first part of `kubeadm init`. */
const startEtcd = onHost<Start>("start-etcd", async (host, start, { kubeadm }) =>
  runKubeadm(host, await prepareInit(host, start, [...phasesToApi, ...phasesWithNode]), kubeadm),
);

const startControlPlane = onHost<Start>("start-control-plane", async (host, start, context) => {
  const { kubeadm, signal, timeout } = context;
  // The kubelet that `start-etcd` has started stays, unless the file has changed since.
  const { path, content } = pendingRecordFile(start.record);
  const keepsKubelet =
    start.runsOnlyEtcd && (await attempt(host, ["cmp", "--silent", path, "-"], { input: content })).status === 0;
  const toApi = await prepareInit(host, start, [...phasesWithNode, ...(keepsKubelet ? ["kubelet-start"] : [])]);
  await unlessCrashing(host, signal, () => runKubeadm(host, toApi, kubeadm));
  const rest = initWithout(...phasesToEtcd, ...phasesToApi, ...(start.grantsJoining ? [] : ["bootstrap-token"]));
  await allFinished([
    runKubeadmToJoin(host, rest, kubeadm),
    ...(start.grantsJoining ? [grantFirstRbac(host, timeout)] : []),
  ]);
});

/** The node's agent can then make it Ready while kubeadm finishes. admin.conf has no RBAC yet. */
async function grantFirstRbac(host: Host, timeout: Timeout): Promise<void> {
  const path = kubeadmPaths.superAdminConfig;
  const credentials = credentialsIn(await readTextFile(host, path), `${path} on ${host.label}`);
  const http = apiConnection(() => dialFrom(host, "localhost", ports.api), credentials);
  await using(http, () => grantRbac(new KubeClient(http, timeout)));
}

/** Writes what `kubeadm init` reads, and returns its arguments. Its phases can be repeated. */
async function prepareInit(
  host: Host,
  { kubeadm, etcdFlags, record, isResumed }: Start,
  leftOut: readonly string[],
): Promise<string[]> {
  await writeFiles(host, [
    ...controlPlaneFiles(kubeadm, etcdFlags),
    kubeletPatchFile(kubeadm.registration),
    pendingRecordFile(record),
  ]);
  if (isResumed) {
    await run(host, ["rm", "-f", ...["crt", "key"].map((ending) => `${kubeadmPaths.pki}/apiserver.${ending}`)]);
    await chainServingCertificate(host);
  }
  return initWithout(...(isResumed ? ["preflight"] : []), ...leftOut);
}

/**
 * etcd starts on all founders at once, but while it is empty only one API server does. Several would fight over each of
 * the hundreds of default objects, and take longer than one and then the rest.
 */
export const founders: Resource = {
  name: "control-plane",
  diff(state) {
    const nodes = foundersAmong(state);
    const isEmpty = state.unfounded && !nodes.some(({ facts }) => facts?.hasEtcdData);
    const description = { reason: "it founds the cluster", etcd: "founds" } as const;
    return {
      changes: nodes.flatMap((node, index) => {
        const { hasAdminConfig, hasEtcdData, manifests = [], activeUnits = [] } = node.facts ?? {};
        const start = {
          kubeadm: kubeadmSettingsOf(state, node),
          etcdFlags: foundingFlags(state.founders, state.uid ?? ""),
          record: wantedRecord(state, node),
          isResumed: hasAdminConfig === true || hasEtcdData === true,
          grantsJoining: !state.controlPlanes.some(hasJoined),
          runsOnlyEtcd: manifests.join() === "etcd" && activeUnits.includes("kubelet.service"),
        };
        return [...(isEmpty && index > 0 ? [startEtcd] : []), startControlPlane].map((step) =>
          step(node, start, description),
        );
      }),
    };
  },
};
