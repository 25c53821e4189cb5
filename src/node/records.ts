import type { HostFile } from "../clients/host/files.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import type { Gateway } from "../kubeadm/hosted/gateway.ts";
import type { Member } from "../kubeadm/node-configuration.ts";
import type { Safeguards } from "../kubeadm/safeguards.ts";
import type { Cni, Kubelet, Role } from "../spec/cluster.ts";
import { encodeRecord } from "../stored.ts";
import { nodePaths } from "./paths.ts";

/** The stamp: written before any other change to a host, and removed last. */
export interface Identity {
  readonly clusterUid: string;
  readonly clusterName: string;
  readonly nodeName: string;
  readonly role: Role;
  /** The node had joined before it was stamped. */
  readonly adopted?: boolean;
}

/** On a founder, from when it has the cluster's keys until its `kubeadm init` has finished. */
export interface Founding {
  readonly founders: readonly Member[];
  /** What the founders will be recorded with. Version 1 lacks it. */
  readonly etcdGeneration?: number;
  /** Those of the cluster that they found, which may be a backup's. Version 1 lacks them. */
  readonly safeguards?: Safeguards | undefined;
}

export const foundingVersion = 2;

export interface KubeletSettings extends Kubelet {
  readonly version: string;
}

/** What a node runs with. It is written when the node has joined, and after each change has succeeded. */
export interface NodeRecord {
  readonly address: string;
  readonly kubelet: KubeletSettings;
  readonly controlPlane?: ClusterConfiguration | undefined;
  /** Goes up each time that etcd is recovered or restored. A control plane with a lower one holds abandoned data. */
  readonly etcdGeneration: number;
}

/** The agent's settings. */
export interface AgentConfig {
  readonly cni: Cni["name"];
  readonly podCIDRs: readonly string[];
  /** Set if the agent enforces NetworkPolicy. It is where containerd looks for CNI plugins. */
  readonly policyPluginFolder?: string | undefined;
  /** Set on a self-joined node of an exposed cluster. It asks there once it has lost the API, which may have moved into pods. */
  readonly gateway?: Gateway | undefined;
  /** Set on a control plane, which approves the nodes' certificates. */
  readonly approves?:
    | { readonly serving: boolean; readonly hasCloudProvider: boolean; readonly serviceCIDRs: readonly string[] }
    | undefined;
}

/** For the work that concerns the whole cluster, which one control plane at a time does. */
export interface ControllerSettings extends Pick<AgentConfig, "approves" | "podCIDRs"> {
  readonly publishesPeers: boolean;
}

export const agentConfigVersion = 2;

/** Tells an agent where the control planes are, when none of those that it knows is left to ask. */
export interface Redirect {
  readonly addresses: readonly string[];
  /** Set if they are hosted. */
  readonly gateway?: Gateway | undefined;
}

/** Tells a control plane's agent which EndpointSlice of the edge cluster to keep true. Its token lies beside this. */
export interface EdgeLink {
  readonly server: string;
  readonly tlsServerName: string | undefined;
  readonly ca: string | undefined;
  readonly insecure: boolean;
  readonly namespace: string;
  readonly service: string;
  /** A token dies with its account, even if a new one takes that name. */
  readonly accountUid: string | undefined;
}

interface Records {
  edgeLink: EdgeLink;
  identity: Identity;
  founding: Founding;
  record: NodeRecord;
  agentConfig: AgentConfig;
  redirect: Redirect;
}

export function recordFile<Name extends keyof Records>(name: Name, record: Records[Name]): HostFile {
  const versions: Partial<Record<keyof Records, number>> = {
    founding: foundingVersion,
    agentConfig: agentConfigVersion,
  };
  return { path: nodePaths[name], content: encodeRecord(record, versions[name] ?? 1) };
}
