import { UsageError } from "../errors.ts";
import { clusterConfiguration, type ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import type { Member } from "../kubeadm/node-configuration.ts";
import type { Facts } from "../node/facts.ts";
import type { KubeletSettings, NodeRecord } from "../node/records.ts";
import type { Cluster, Pool } from "../spec/cluster.ts";
import { hasRunEtcd, newestGeneration, stateOf, type NodeState } from "./node-state.ts";
import { isControlPlane, isListed, readableBundles, type Observed, type ObservedNode } from "./observed.ts";

export interface KnownNode extends ObservedNode {
  readonly state: NodeState;
  /** What it runs with. For an adoptable node, or one that has lost its record, this is what it will be recorded with. */
  readonly record: NodeRecord | undefined;
}

export interface ListedNode extends KnownNode {
  readonly pool: Pool;
}

export interface ReachedNode extends ListedNode {
  readonly facts: Facts;
}

/** The file beside what was observed, with the conclusions that the planner and the actions both draw from them. */
export interface Situation extends Observed {
  readonly cluster: Cluster;
  readonly nodes: readonly KnownNode[];
  readonly listed: readonly ListedNode[];
  readonly departed: readonly KnownNode[];
  readonly controlPlanes: readonly ListedNode[];
  readonly workers: readonly ListedNode[];
  readonly uid: string | undefined;
  /** No etcd of this cluster has been started on any host that answers. */
  readonly unfounded: boolean;
  /** From the record of a creation that is under way, and else the file's control planes. */
  readonly founders: readonly Member[];
  readonly generation: number;
  /** What the control planes should run. */
  readonly configuration: ClusterConfiguration;
}

export function assess(cluster: Cluster, observed: Observed): Situation {
  const uid = clusterUid(cluster, observed);
  // The address of a node that has left the file may have passed to any other, whose facts say nothing of this cluster.
  const isStranger = ({ name, facts }: ObservedNode): boolean => {
    if (!facts?.identity) return false;
    const { clusterName, clusterUid: stamped, nodeName } = facts.identity;
    return clusterName !== cluster.name || stamped !== (uid ?? stamped) || nodeName !== name;
  };
  const generation = newestGeneration(observed.nodes.filter((node) => !isStranger(node)));
  const nodes = observed.nodes.map((node): KnownNode => {
    const state = isStranger(node) ? "foreign" : stateOf(node, cluster, observed.etcd, generation);
    const implied = hasJoined({ state }) ? impliedRecord(node, observed, generation) : undefined;
    return { ...node, state, record: node.facts?.record ?? implied };
  });
  const listed = nodes.filter((node): node is ListedNode => isListed(node));
  const controlPlanes = listed.filter(isControlPlane);
  const ours = controlPlanes.filter(({ state }) => state !== "foreign");
  const recordedFounders = ours.find(({ state }) => state === "founder")?.facts?.founding?.founders;
  return {
    ...observed,
    cluster,
    nodes,
    listed,
    departed: nodes.filter((node) => !isListed(node)),
    controlPlanes,
    workers: listed.filter((node) => !isControlPlane(node)),
    uid,
    unfounded: !ours.some(hasRunEtcd),
    founders: recordedFounders ?? controlPlanes.map(({ name, address = "" }) => ({ name, address })),
    generation,
    configuration: clusterConfiguration(cluster, packagedImagesOf(cluster, observed, ours)),
  };
}

/** A running cluster keeps the kind of images that it has. A new one takes that of its bundle. */
function packagedImagesOf(
  cluster: Cluster,
  observed: Observed,
  controlPlanes: readonly KnownNode[],
): PackagedImages | undefined {
  const joined = controlPlanes.find(hasJoined);
  const bundle = readableBundles(observed).find(
    ({ kubernetesVersion }) => kubernetesVersion === cluster.kubernetes.version,
  );
  if (!joined && bundle) return bundle.packagedImages;
  return (joined ?? controlPlanes.find(({ facts }) => facts))?.facts?.images;
}

function clusterUid({ name }: Cluster, { api, nodes }: Observed): string | undefined {
  const stamps = nodes.filter((node) => isListed(node) && isControlPlane(node)).map(({ facts }) => facts?.identity);
  const inCloud = nodes.find(({ machine }) => machine.clusterUid !== undefined)?.machine;
  return api?.record?.uid ?? (stamps.find((stamp) => stamp?.clusterName === name) ?? inCloud)?.clusterUid;
}

function impliedRecord(node: ObservedNode, { api }: Observed, generation: number): NodeRecord | undefined {
  const { address, version } = node.kube ?? {};
  if (address === undefined || version === undefined) return undefined;
  const kubelet = { version, extraArgs: {}, configuration: {} };
  const controlPlane = isControlPlane(node) ? (api?.uploaded ?? api?.record?.configuration) : undefined;
  // Where no control plane has a record, only the cluster can tell. With a lower one, the agent would fence its host.
  return { address, kubelet, controlPlane, etcdGeneration: Math.max(generation, api?.notice?.generation ?? 0) };
}

export function wantedKubelet({ cluster }: Situation, { pool }: ListedNode): KubeletSettings {
  return { version: cluster.kubernetes.version, ...pool.kubelet };
}

export const hasJoined = ({ state }: Pick<KnownNode, "state">): boolean => state === "member" || state === "adoptable";
export const mustJoin = ({ state }: KnownNode): boolean => state === "empty" || state === "broken";

/** The file's nodes that answer, and are this cluster's or free to be. */
export function reachedNodes({ listed }: Situation): ReachedNode[] {
  return listed.filter((node): node is ReachedNode => node.facts !== undefined && node.state !== "foreign");
}

/** The control planes that serve the API, or are about to as founders. */
export function servingControlPlanes({ nodes }: Situation): KnownNode[] {
  return nodes.filter((node) => isControlPlane(node) && (hasJoined(node) || node.state === "founder"));
}

/** Where a balancer should send requests. Before the first etcd starts, not every founder has the keys yet. */
export function backendAddresses(situation: Situation): string[] {
  return (situation.unfounded ? situation.founders : servingControlPlanes(situation)).flatMap(
    ({ address }) => address ?? [],
  );
}

/** By its name, or by its address in the file. */
export function findNode({ listed }: Situation, name: string): ListedNode {
  const node =
    listed.find((candidate) => candidate.name === name.toLowerCase()) ??
    listed.find(({ machine }) => machine.address === name);
  if (node) return node;
  throw new UsageError(
    `the file has no node ${JSON.stringify(name)}; it has ${listed.map((each) => each.name).join(", ")}`,
  );
}
