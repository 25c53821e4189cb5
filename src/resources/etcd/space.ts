// etcd's file only grows. At its quota the cluster takes no more writes, until the file is smaller and the alarm is off.
import type { EtcdMember } from "../../clients/etcd/client.ts";
import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { inCluster, onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { etcdQuotaOf, quotaFlag, withEtcdQuota } from "../../kubeadm/etcd-quota.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { controlPlaneFiles, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { recordFile, type NodeRecord } from "../../node/records.ts";
import { rewriteStaticPod } from "../../node/restart.ts";
import { formatBytes } from "../../sizes.ts";
import { isMember, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { allFinished } from "../../wait.ts";
import { droppedEdits, editsOf } from "../control-plane/edits.ts";

const raiseQuota = onHost<{ kubeadm: KubeadmSettings; record: NodeRecord }>(
  "raise-etcd-quota",
  async (host, { kubeadm, record }, { timeout }) => {
    await writeFiles(host, controlPlaneFiles(kubeadm, establishedFlags));
    await rewriteStaticPod(host, "etcd", timeout);
    await writeFiles(host, [recordFile("record", record)]);
  },
);

/** Only this of the file's changes is made, since nothing else can be finished, or undone, while etcd takes no writes. */
function quotaChangeOf(node: ListedNode, state: ClusterState): Change[] {
  const { record } = node;
  if (!record?.controlPlane) return [];
  const byHand = editsOf("etcd", node, state).find(({ path }) => path === `--${quotaFlag}`)?.from;
  const [from, to] = [Number(byHand) || etcdQuotaOf(record.controlPlane), etcdQuotaOf(state.configuration)];
  if (!(to > from)) return [];
  const controlPlane = withEtcdQuota(record.controlPlane, to);
  const input = { kubeadm: kubeadmSettingsOf(state, node, controlPlane), record: { ...record, controlPlane } };
  return [
    raiseQuota(node, input, {
      reason: "etcd is full, and the file gives it more room",
      values: [
        { path: quotaFlag, from: `${from}`, to: `${to}` },
        ...droppedEdits(["etcd"], node, state).values.filter(({ path }) => !path.endsWith(quotaFlag)),
      ],
      restarts: ["etcd", "kube-apiserver"],
      // etcd takes no writes as it is, so there is no quorum for them to keep. The reads that are left go on elsewhere.
      disrupts: ["api"],
      urgent: true,
    }),
  ];
}

const reclaimSpace = inCluster<readonly EtcdMember[]>("reclaim-etcd-space", async (members, { controlPlane }) => {
  const [etcd, [any]] = [await controlPlane.etcd(), members];
  if (!any) return;
  await etcd.compact(any);
  for (const member of members) await etcd.defragment(member);
  const check = async (member: EtcdMember): Promise<void> => {
    const [bytes, quota] = [member.store?.bytes ?? 0, await etcd.quotaBytes(member)];
    if (bytes < quota * fullShare) return;
    throw new KeeladmError(
      `etcd on ${member.name} still holds ${formatBytes(bytes)}, and its quota is ${formatBytes(quota)}`,
      { hint: `Raise ${quotaFlag} under kubernetes.etcd.extraArgs in the file, and apply again.` },
    );
  };
  await allFinished((await etcd.members()).filter(({ healthy }) => healthy).map(check));
  await etcd.disarmNoSpace(any);
});

/** With less room than this leaves, the writes that have been waiting would raise the alarm again at once. */
const fullShare = 0.95;

const isFull = ({ etcd = [] }: ClusterState): boolean =>
  hasQuorum(etcd) && etcd.some(({ fault }) => fault === "NOSPACE");

export const etcdQuotas: Resource = {
  name: "etcd",
  diff: (state) => ({
    changes: isFull(state) ? state.controlPlanes.filter(isMember).flatMap((node) => quotaChangeOf(node, state)) : [],
  }),
};

export const etcdSpace: Resource = {
  name: "etcd",
  diff(state) {
    if (!isFull(state)) return {};
    const members = (state.etcd ?? [])
      .filter(({ healthy, learner }) => healthy && !learner)
      .toSorted((a, b) => Number(a.leader) - Number(b.leader));
    const reason = "etcd has the NOSPACE alarm; its old revisions go, and each member is defragmented in turn";
    return { changes: [reclaimSpace(undefined, members, { reason })], planRestOnce: "etcd takes writes again" };
  },
};

const defragment = inCluster<EtcdMember>("defragment-etcd", async (member, { controlPlane }) =>
  (await controlPlane.etcd()).defragment(member),
);

/** Below this share of free pages, a pause gains too little. So a run that was cut short does not start over. */
const worthwhileShare = 0.05;

/** For `etcd defrag`. */
export const defragmentedMembers: Resource = {
  name: "etcd",
  diff: ({ controlPlanes, hosting, etcd }) => ({
    problems: etcd ? [] : [{ message: "etcd does not answer", hint: "See `keeladm status`." }],
    changes: (hosting ? (etcd ?? []) : controlPlanes).flatMap((node) => {
      const member = etcd?.find(({ address }) => address === node.address);
      const { bytes = 0, usedBytes = 0 } = member?.store ?? {};
      if (!member || bytes - usedBytes <= bytes * worthwhileShare) return [];
      const reason = `${formatBytes(bytes - usedBytes)} of its ${formatBytes(bytes)} are free; it pauses meanwhile`;
      return defragment(node, member, { reason, disrupts: ["etcd", "api"], once: true });
    }),
  }),
};
