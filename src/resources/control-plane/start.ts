import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { foundingFlags } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { runToJoin } from "../../node/join.ts";
import {
  controlPlaneFiles,
  kubeletPatchFile,
  pendingRecordFile,
  type KubeadmSettings,
} from "../../node/kubeadm-files.ts";
import { runKubeadm } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import type { NodeRecord } from "../../node/records.ts";
import { hasJoined } from "../../state/cluster-state.ts";
import { foundersAmong } from "../../state/founders.ts";
import { kubeadmSettingsOf, wantedRecord } from "../../state/node-settings.ts";
import { chainServingCertificate } from "../pki/renew-certificates.ts";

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
const phasesAfterEtcd = [
  "control-plane",
  "wait-control-plane",
  "upload-config",
  "mark-control-plane",
  "bootstrap-token",
  "kubelet-finalize",
];

/** The first half of `kubeadm init`. */
const startEtcd = onHost<Start>("start-etcd", async (host, start, { kubeadm }) =>
  runKubeadm(host, await prepareInit(host, start, phasesAfterEtcd), kubeadm),
);

const startControlPlane = onHost<Start>("start-control-plane", async (host, start, { kubeadm, signal }) => {
  // The kubelet that `start-etcd` has started stays, unless the file has changed since.
  const { path, content } = pendingRecordFile(start.record);
  const keepsKubelet =
    start.runsOnlyEtcd && (await attempt(host, ["cmp", "--silent", path, "-"], { input: content })).status === 0;
  const skipped = [...(start.grantsJoining ? [] : ["bootstrap-token"]), ...(keepsKubelet ? ["kubelet-start"] : [])];
  await runToJoin(host, await prepareInit(host, start, skipped), kubeadm, signal);
});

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
  const skipped = [...(isResumed ? ["preflight"] : []), ...leftOut, ...clusterPhases];
  return ["init", `--config=${nodePaths.kubeadmConfig}`, "--skip-token-print", `--skip-phases=${skipped.join(",")}`];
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
