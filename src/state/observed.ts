import type { Bundle } from "../artifacts/bundle-file.ts";
import type { EtcdMember } from "../clients/etcd/client.ts";
import type { NodeSummary } from "../clients/kube/objects.ts";
import { labelOf } from "../clients/ssh/connections.ts";
import type { ConnectionFailure } from "../clients/ssh/errors.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import type { IncludedFiles } from "../kubeadm/hardening.ts";
import type { Facts } from "../node/facts.ts";
import type { Machine } from "../providers/machine.ts";
import type { Pool, Role } from "../spec/cluster.ts";
import type { Hosting } from "./hosted/hosting.ts";
import type { Inventory, InventoryEntry } from "./inventory.ts";
import type { Problem } from "./problem.ts";

/** All that is known of a cluster at one moment. */
export interface Observed {
  /** The file's machines in its order, and then those that have left it. */
  readonly nodes: readonly ObservedNode[];
  readonly api: ObservedApi | undefined;
  /** Why there is no `api`, where a control plane should have served it. */
  readonly apiFailure: string | undefined;
  readonly etcd: readonly EtcdMember[] | undefined;
  /** Set if the control plane is hosted. */
  readonly hosting?: Hosting | undefined;
  /** The file's bundles, by their manifests. One that cannot be read matters only once a host needs something. */
  readonly bundles?: readonly (Bundle | Problem)[];
  /** The same holds for these: that they cannot be read matters only to a run that changes a control plane. */
  readonly included?: IncludedFiles | Problem;
}

export interface ObservedApi extends Inventory {
  /** The control plane that answered. */
  readonly via: string;
  readonly nodes: readonly NodeSummary[];
  /** kubeadm's own record. It is read only for a cluster that is being adopted. */
  readonly uploaded?: ClusterConfiguration | undefined;
}

export interface ObservedNode {
  /** For a host that cannot be reached and is in no record, its address. */
  readonly name: string;
  readonly role: Role;
  /** `undefined` if the node has left the file. */
  readonly pool: Pool | undefined;
  readonly machine: Machine;
  /** Where other nodes reach it. */
  readonly address: string | undefined;
  /** Of the other family, in a cluster that has both. */
  readonly secondAddress?: string | undefined;
  readonly facts?: Facts | undefined;
  readonly failure?: HostFailure | undefined;
  readonly entry?: InventoryEntry | undefined;
  readonly kube?: NodeSummary | undefined;
}

export interface HostFailure {
  readonly kind: ConnectionFailure;
  readonly message: string;
  readonly hint: string | undefined;
}

export const isControlPlane = ({ role }: { readonly role: Role }): boolean => role === "control-plane";
export const isListed = (node: ObservedNode): node is ObservedNode & { readonly pool: Pool } => node.pool !== undefined;

/** Until preflight has passed, a name alone may not tell hosts apart. */
export function whereIs({ name, machine }: ObservedNode): { host: string; address: string } {
  return { host: name, address: labelOf(machine) };
}

export function memberOf(node: ObservedNode, members: readonly EtcdMember[] | undefined): EtcdMember | undefined {
  return members?.find(({ address }) => address === node.address);
}

export function authorityOf({ facts }: ObservedNode): string | undefined {
  return facts?.certificates.find(({ name }) => name === "ca")?.pem;
}

export const readableBundles = ({ bundles = [] }: Pick<Observed, "bundles">): Bundle[] =>
  bundles.filter((bundle) => "parts" in bundle);

/** Why a host gave no answer. */
export function silence({ name, machine, failure }: ObservedNode): Problem {
  return {
    host: name,
    message: failure?.message ?? machine.due ?? "its machine is stopped",
    hint: failure?.hint,
    unsafe: failure?.kind === "host-key",
  };
}

export const isReady = (kube: NodeSummary | undefined): boolean => kube !== undefined && kube.notReady === undefined;

/** Why a node cannot take pods yet. */
export function unfitness({ notReady, taints }: NodeSummary): string | undefined {
  const isUnseen = taints.some(({ key }) => key === uninitialisedTaint.key);
  return notReady ?? (isUnseen ? "the cloud controller has not initialised it" : undefined);
}

export const uninitialisedTaint = {
  key: "node.cloudprovider.kubernetes.io/uninitialized",
  value: "true",
  effect: "NoSchedule",
} as const;
