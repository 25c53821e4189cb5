import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import type { Proxy } from "../../artifacts/proxy.ts";
import type { RegistryAccess } from "../../artifacts/registry-access.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import type { PackagedImages } from "../../kubeadm/images.ts";
import type { Cluster, Network, Pool } from "../../spec/cluster.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";
import type { PlacedEntry } from "../files/placed-files.ts";
import type { NodeSettings } from "../services/managed-files.ts";

/** All that a node of a `selfJoin` pool needs to know. It holds the secrets of the pool's files. */
export interface PoolDescription
  extends Pick<Cluster, "os" | "timeouts">, Pick<Network, "enforcePolicies" | "blockMetadata"> {
  readonly clusterName: string;
  readonly clusterUid: string;
  readonly version: string;
  readonly pool: Pick<Pool, "name" | "labels" | "taints" | "nodeInterface" | "kubelet"> &
    Partial<Pick<Pool, "runtime">>;
  readonly network: NodeSettings["network"];
  /** Set with `network.loadBalancer`, for the firewall. */
  readonly metallb?: true;
  /** Set if the cluster is exposed. */
  readonly exposure?: Gateway | undefined;
  /** The part of it that names the images. */
  readonly configuration: ClusterConfiguration;
  readonly packagedImages: PackagedImages | undefined;
  readonly mirror: string | undefined;
  readonly proxy: Proxy | undefined;
  readonly registries: readonly (Omit<RegistryAccess, "ca"> & { readonly ca: string | undefined })[];
  readonly files: readonly (PlacedEntry & { readonly base64: string })[];
  readonly hooks: readonly { readonly name: string; readonly base64: string }[];
  /** Of the pool agent. An old one reads this field first, so it must stay where it is in every format. */
  readonly agentSha256: string;
}

export interface PoolDocument extends PoolDescription {
  /** Random, and not a hash, since every node sees it and the document holds passwords. */
  readonly revision: string;
}

const formatVersion = 2;
/** What a node did under version 1, which lacks these. */
const addedInVersion2: Pick<PoolDocument, "os" | "timeouts" | "enforcePolicies" | "blockMetadata"> = {
  enforcePolicies: false,
  blockMetadata: false,
  os: { firewall: "leave" },
  timeouts: { component: 180, drain: 300 },
};

export const encodePoolDocument = (document: PoolDocument): string => encodeRecord(document, formatVersion);
export const decodePoolDocument = (text: string, origin: string): PoolDocument => ({
  ...addedInVersion2,
  ...decodeRecord<PoolDocument>(text, origin, formatVersion),
});

/**
 * RBAC cannot tell one pool's nodes from another's. So every node may read each document, which is sealed, and only the
 * pool's own bootstrap tokens may read its key.
 */
export const poolNamespace = "keeladm-pools";
export const poolPath = (resource: string): string => `/api/v1/namespaces/${poolNamespace}/${resource}`;
export const poolObjectName = (pool: string): string => `pool-${pool}`;
export const agentObjectName = (sha256: string): string => `agent-${sha256.slice(0, 16)}`;
export const tokenGroupOf = (pool: string): string => `system:bootstrappers:keeladm:${pool}`;

const cipher = "aes-256-gcm";
const [nonceBytes, tagBytes] = [12, 16];

export const newPoolKey = (): string => randomBytes(32).toString("base64");

/** Keys and sealed texts are in base64. */
export function seal(text: string, key: string): string {
  const nonce = randomBytes(nonceBytes);
  const sealer = createCipheriv(cipher, Buffer.from(key, "base64"), nonce);
  return Buffer.concat([nonce, sealer.update(text), sealer.final(), sealer.getAuthTag()]).toString("base64");
}

export function unseal(sealed: string, key: string): string {
  const bytes = Buffer.from(sealed, "base64");
  const opener = createDecipheriv(cipher, Buffer.from(key, "base64"), bytes.subarray(0, nonceBytes));
  opener.setAuthTag(bytes.subarray(-tagBytes));
  return Buffer.concat([opener.update(bytes.subarray(nonceBytes, -tagBytes)), opener.final()]).toString();
}
