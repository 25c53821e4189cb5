import type { KubeClient } from "../clients/kube/client.ts";
import { systemPath, type ConfigMap, type Manifest, type ObjectName } from "../clients/kube/objects.ts";
import type { SshTarget } from "../clients/ssh/arguments.ts";
import { KeeladmError, messageOf } from "../errors.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { noticeObject, type GenerationNotice } from "../node/generation.ts";
import { joinHostPort, parseDestination } from "../spec/addresses.ts";
import type { Cluster, Cni, EdgePlace, Kubernetes, Role } from "../spec/cluster.ts";
import { parseHostKey, parseNodeName, parsePath } from "../spec/values.ts";
import { decodeRecord, encodeRecord } from "../stored.ts";

/** Written once the cluster has its add-ons, and again when all control planes run a new configuration. */
export interface ClusterRecord {
  readonly uid: string;
  readonly name: string;
  readonly cni: Cni["name"];
  readonly kubeProxyMode: Kubernetes["kubeProxy"]["mode"];
  readonly kubeProxyConfiguration?: Cluster["kubeadm"]["kubeProxyConfiguration"];
  readonly configuration: ClusterConfiguration;
  /** Of the RBAC that keeladm has granted. Version 1 lacks these two. */
  readonly rbac?: string;
  readonly enforcesPolicies?: boolean;
  /** Of the objects that keeladm has written in the place of kubeadm, for a hosted control plane. */
  readonly hosted?: string;
}

/** A node that keeladm manages. Only these can be pruned, and this is how they are reached once they have left the file. */
export interface InventoryEntry {
  readonly name: string;
  readonly role: Role;
  readonly pool: string;
  readonly address: string;
  readonly machineId: string;
  readonly target: SshTarget;
  /** Set if a provider made its machine. */
  readonly provider?: string | undefined;
}

/**
 * What is kept of the way to a host. Whoever can write a ConfigMap can change it, so it names no file that ssh would
 * read settings from or write to, and no secret. Those come from the operator's own file.
 */
export function storedTarget({ address, ssh: { user, port, identityFile, jumpHost, hostKey } }: SshTarget): SshTarget {
  return { address, ssh: { user, port, identityFile, jumpHost, hostKey } };
}

/** For the same reason, an entry is held to the rules of a cluster file. */
function checked(entry: InventoryEntry): InventoryEntry {
  try {
    const target = storedTarget(entry.target);
    for (const login of [
      { ...target.ssh, address: target.address },
      ...(target.ssh.jumpHost ? [target.ssh.jumpHost] : []),
    ]) {
      parseDestination(`${login.user ?? "root"}@${joinHostPort(login.address, login.port ?? 22)}`);
      parsePath(login.identityFile ?? "none");
      if (login.hostKey !== undefined && parseHostKey(login.hostKey) !== login.hostKey)
        throw new Error("its host key has other text with it");
    }
    return { ...entry, name: parseNodeName(entry.name), target };
  } catch (cause) {
    throw new KeeladmError(`the inventory's entry for ${JSON.stringify(entry.name)} is damaged: ${messageOf(cause)}`, {
      hint: `Delete its ConfigMap, which has the label ${recordLabel}=node, from kube-system.`,
    });
  }
}

export interface AddonRecord {
  readonly name: string;
  /** Its place in the file when it was last installed. Add-ons are removed in the reverse order. */
  readonly position: number;
  /** Empty while it is being installed or changed. */
  readonly digest: string;
  /** Set for a Helm release. */
  readonly helmNamespace?: string | undefined;
  /** Its release carries keeladm's label, so one without that is someone else's. Version 1 has no such field. */
  readonly labelled?: boolean | undefined;
  /** What its manifests have made. */
  readonly objects: readonly ObjectName[];
}

/** Where the cluster is exposed, so that it can be withdrawn once that has left the file. */
export interface ExposureRecord extends EdgePlace {
  /** The edge cluster's. */
  readonly server: string;
  readonly accepted: boolean;
}

/** What was last published for a `selfJoin` pool. */
export interface PoolRecord {
  readonly name: string;
  /** Empty while it is being published. */
  readonly digest: string;
  readonly revision: string;
  readonly agentSha256: string;
}

export interface Inventory {
  readonly notice?: GenerationNotice | undefined;
  readonly pools?: readonly PoolRecord[];
  readonly exposure?: ExposureRecord | undefined;
  readonly addons: readonly AddonRecord[];
  readonly record: ClusterRecord | undefined;
  readonly entries: readonly InventoryEntry[];
}

const recordLabel = "keeladm/record";
const dataKey = noticeObject.key;
// One ConfigMap for each node: they do not outgrow the size limit, and adding a node writes only its own.
const entryName = (node: string): string => `keeladm-node-${node}`;
export const addonRecordName = (addon: string): string => `keeladm-addon-${addon}`;

type RecordKind = "cluster" | "node" | "addon" | "exposure" | "pool" | "generation";
const versionOf = (kind: RecordKind): number => (kind === "addon" || kind === "cluster" ? 2 : 1);

function configMap(name: string, kind: RecordKind, record: object): Manifest {
  const metadata = { name, namespace: "kube-system", labels: { [recordLabel]: kind } };
  return { apiVersion: "v1", kind: "ConfigMap", metadata, data: { [dataKey]: encodeRecord(record, versionOf(kind)) } };
}

export async function readInventory(api: KubeClient): Promise<Inventory> {
  const { items } = await api.list(systemPath("configmaps"), (item: ConfigMap) => item, { labelSelector: recordLabel });
  const recordsOf = <T extends object>(kind: RecordKind): T[] =>
    items
      .filter(({ metadata }) => metadata.labels?.[recordLabel] === kind)
      .map(({ metadata, data }) =>
        decodeRecord<T>(data?.[dataKey] ?? "", `the ConfigMap kube-system/${metadata.name}`, versionOf(kind)),
      );
  return {
    record: recordsOf<ClusterRecord>("cluster")[0],
    entries: recordsOf<InventoryEntry>("node").map(checked),
    exposure: recordsOf<ExposureRecord>("exposure")[0],
    notice: recordsOf<GenerationNotice>("generation")[0],
    pools: recordsOf<PoolRecord>("pool"),
    addons: recordsOf<AddonRecord>("addon"),
  };
}

export const saveClusterRecord = (api: KubeClient, record: ClusterRecord): Promise<void> =>
  api.apply(configMap("keeladm-cluster", "cluster", record));
export const saveEntry = (api: KubeClient, entry: InventoryEntry): Promise<void> =>
  api.apply(configMap(entryName(entry.name), "node", entry));
export const deleteEntry = (api: KubeClient, node: string): Promise<void> =>
  api.delete(systemPath(`configmaps/${entryName(node)}`));
export const saveAddonRecord = (api: KubeClient, record: AddonRecord): Promise<void> =>
  api.apply(configMap(addonRecordName(record.name), "addon", record));
export const deleteAddonRecord = (api: KubeClient, name: string): Promise<void> =>
  api.delete(systemPath(`configmaps/${addonRecordName(name)}`));
export const saveExposureRecord = (api: KubeClient, record: ExposureRecord): Promise<void> =>
  api.apply(configMap("keeladm-exposure", "exposure", record));
export const deleteExposureRecord = (api: KubeClient): Promise<void> =>
  api.delete(systemPath("configmaps/keeladm-exposure"));
export const savePoolRecord = (api: KubeClient, record: PoolRecord): Promise<void> =>
  api.apply(configMap(`keeladm-pool-${record.name}`, "pool", record));
export const deletePoolRecord = (api: KubeClient, name: string): Promise<void> =>
  api.delete(systemPath(`configmaps/keeladm-pool-${name}`));
export const saveNotice = (api: KubeClient, notice: GenerationNotice): Promise<void> =>
  api.apply(configMap(noticeObject.name, "generation", notice));
