import { writeFiles } from "../../clients/host/files.ts";
import { withBootstrapToken } from "../../clients/kube/bootstrap-token.ts";
import { nodePath } from "../../clients/kube/objects.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { RefusedError } from "../../errors.ts";
import { encryptionFlag, hasEncryptionFlag } from "../../kubeadm/encryption.ts";
import { ports } from "../../kubeadm/paths.ts";
import { joinArguments, joinFiles, runToJoin } from "../../node/join.ts";
import { controlPlaneFiles, pendingRecordFile, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { provideNamedFiles, readNamedFiles, type NamedFile } from "../../node/named-files.ts";
import { nodePaths } from "../../node/paths.ts";
import type { NodeRecord } from "../../node/records.ts";
import { readManifests } from "../../node/static-pods.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { poolFor } from "../../spec/resolve.ts";
import {
  clusterTime,
  findKeyHolder,
  mustJoin,
  type ClusterState,
  type KnownNode,
  type ListedNode,
} from "../../state/cluster-state.ts";
import { foundersAmong } from "../../state/founders.ts";
import { saveEntry, type InventoryEntry } from "../../state/inventory.ts";
import { kubeadmSettingsOf, wantedRecord } from "../../state/node-settings.ts";
import { isControlPlane } from "../../state/observed.ts";
import { readSharedKeys } from "../pki/keys.ts";
import { chainServingCertificate } from "../pki/renew-certificates.ts";
import { prepareNode, unpreparedReason } from "../services/resource.ts";
import { installSoftware } from "../software/resource.ts";
import { labellingOf, setLabelsAndTaints, type Labelling } from "./records.ts";
import { clearNode } from "./reset.ts";
import { entryFor } from "./rules.ts";

interface Join {
  readonly entry: InventoryEntry;
  readonly labelling: Labelling;
  /** kubeadm refuses to join while the Node of an earlier life still counts as Ready. */
  readonly deletesNode: boolean;
  readonly version: string;
  readonly kubeadm: KubeadmSettings;
  readonly record: NodeRecord;
  readonly endpoint: string;
  readonly ca: string;
  /** A control plane that has the user's own files, and the time by its clock. */
  readonly donor: { readonly name: string; readonly time: number };
}

const joinNode = onHost<Join>("join-node", async (host, join, context) => {
  const { entry, kubeadm, endpoint, ca, donor } = join;
  const api = await context.controlPlane.api();
  const named = isControlPlane(entry) ? await namedFilesOf(join, context) : [];
  // First, so that a host whose join fails can still be pruned.
  await saveEntry(api, entry);
  if (join.deletesNode) await api.delete(nodePath(entry.name));
  await provideNamedFiles(host, named);

  const forControlPlane = isControlPlane(entry)
    ? [...(await readSharedKeys(context.controlPlane, kubeadm.configuration)), ...controlPlaneFiles(kubeadm, [])]
    : [];
  await withBootstrapToken(api, donor.time, async (token) => {
    const files = joinFiles(join.version, kubeadm.registration, { endpoint, ca, token });
    // The CA may have been rotated since the balancer got its copy.
    const caCopy = { path: nodePaths.ca, content: ca, mode: 0o644 };
    await writeFiles(host, [caCopy, ...forControlPlane, pendingRecordFile(join.record), ...files]);
    if (isControlPlane(entry)) await chainServingCertificate(host);
    await runToJoin(host, joinArguments, context.kubeadm, context.signal);
  });
  await setLabelsAndTaints(join.labelling, context);
});

async function namedFilesOf({ donor, kubeadm }: Join, { hostOf }: ChangeContext): Promise<NamedFile[]> {
  const host = await hostOf(donor.name);
  const files = await readNamedFiles(host, await readManifests(host));
  if (files.some(({ encryptsSecrets }) => encryptsSecrets) && !hasEncryptionFlag(kubeadm.configuration))
    throw new RefusedError(
      `--${encryptionFlag} was set by hand on ${donor.name}, so a new API server could read no Secret`,
      {
        hint: "Add the flag and its volume to kubernetes.apiServer in the file.",
      },
    );
  return files;
}

function joining(state: ClusterState): ListedNode[] {
  const founders = foundersAmong(state);
  return state.listed.filter((node) => mustJoin(node) && !founders.includes(node));
}

function joinOf(node: ListedNode, state: ClusterState, donor: KnownNode | undefined): Change {
  const join = {
    entry: entryFor(node),
    labelling: labellingOf(node),
    deletesNode: node.kube !== undefined,
    version: state.cluster.kubernetes.version,
    // It registers with its own taints too, so that no pod lands on it before they are there.
    kubeadm: kubeadmSettingsOf(state, { ...node, pool: poolFor(node.pool, node.machine) }),
    record: wantedRecord(state, node),
    endpoint: state.configuration.controlPlaneEndpoint ?? joinHostPort(donor?.address ?? "", ports.api),
    ca: state.authority ?? "",
    donor: { name: donor?.name ?? "", time: clusterTime(state) },
  };
  const reason = `it ${node.entry ? "must join again" : "joins"} as a ${node.role.replace("-", " ")}`;
  return joinNode(node, join, { reason, etcd: isControlPlane(node) ? "joins" : undefined });
}

export const joinedNodes: Resource = {
  name: "node",
  diff(state) {
    const donor = findKeyHolder(state);
    return { changes: joining(state).map((node) => joinOf(node, state, donor)) };
  },
};

const clearHost = onHost("clear-node", (host) => clearNode(host));

/** What is left of a node that cannot work as it is makes way for a new join. */
export const brokenNodes: Resource = {
  name: "node",
  diff: (state) => ({
    changes: joining(state)
      .filter(({ membership }) => membership === "broken")
      .flatMap((node) => {
        const { record, facts } = node;
        const cause = record ? "it has lost part of its state" : "an earlier join did not finish";
        const reason = facts?.hasEtcdData ? `${cause}; its etcd data is set aside` : cause;
        const isOutdated = record && record.kubelet.version !== state.cluster.kubernetes.version;
        return [
          clearHost(node, undefined, { reason, removes: record !== undefined }),
          ...(isOutdated ? [installSoftware.expected(node)] : []),
          prepareNode.expected(node, { reason: unpreparedReason }),
        ];
      }),
  }),
};
