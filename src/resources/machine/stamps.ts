import { writeFiles } from "../../clients/host/files.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { controlPlaneFiles, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { recordFile, type Identity, type NodeRecord } from "../../node/records.ts";
import type { Role } from "../../spec/cluster.ts";
import type { ClusterState, ListedNode } from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { stamp } from "./stamp.ts";

interface Stamp {
  readonly identity: Identity;
  /** An adopted node is also recorded with what it runs now, so that only later edits of the file change it. */
  readonly adopted?: { readonly record: NodeRecord; readonly kubeadm: KubeadmSettings | undefined } | undefined;
}

const stampHost = onHost<Stamp>("stamp-host", async (host, { identity, adopted }) => {
  await stamp(host, identity);
  if (!adopted) return;
  const files = adopted.kubeadm ? controlPlaneFiles(adopted.kubeadm, establishedFlags) : [];
  await writeFiles(host, [...files, recordFile("record", adopted.record)]);
});

export function identityOf({ cluster }: ClusterState, { name, role, membership }: ListedNode, uid: string): Identity {
  return {
    clusterUid: uid,
    clusterName: cluster.name,
    nodeName: name,
    role,
    ...(membership === "adoptable" && { adopted: true }),
  };
}

/** Rule 1: a host is stamped before any other change. Control planes come first, which `creationProblems` counts on. */
export const stamps = (role: Role, newUid: string): Resource => ({
  name: "machine",
  diff: (state) => ({
    changes: state.listed.flatMap((node) => {
      const { membership, facts, record } = node;
      if (node.role !== role) return [];
      const identity = identityOf(state, node, state.uid ?? newUid);
      if (membership === "empty" && !facts?.identity)
        return stampHost(node, { identity }, { reason: "it belongs to no cluster yet" });
      if (membership !== "adoptable") return [];
      const kubeadm = record?.controlPlane && kubeadmSettingsOf(state, node, record.controlPlane);
      return stampHost(node, { identity, adopted: record && { record, kubeadm } }, { reason: "it is being adopted" });
    }),
  }),
});
