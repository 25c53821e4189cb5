import { certificatesIn } from "../clients/kube/certificates.ts";
import { KeeladmError } from "../errors.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { gatewayOf, type Gateway } from "../kubeadm/hosted/gateway.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import type { Member } from "../kubeadm/node-configuration.ts";
import { everySafeguard, safeguardedKubelet, safeguardsIn, type Safeguards } from "../kubeadm/safeguards.ts";
import type { Facts } from "../node/facts.ts";
import type { NodeRecord } from "../node/records.ts";
import type { Cluster, Pool } from "../spec/cluster.ts";
import { withBalancerAt } from "../spec/resolve.ts";
import { hasRunEtcd, membershipOf, newestGeneration, type Membership } from "./membership.ts";
import {
  authorityOf,
  isControlPlane,
  isListed,
  readableBundles,
  silence,
  type Observed,
  type ObservedNode,
} from "./observed.ts";
import type { Problem } from "./problem.ts";
import { wantedControlPlane, type WantedControlPlane } from "./wanted-control-plane.ts";

export interface KnownNode extends ObservedNode {
  readonly membership: Membership;
  /** What it runs with. For an adoptable node, or one that has lost its record, this is what it will be recorded with. */
  readonly record: NodeRecord | undefined;
}

export interface ListedNode extends KnownNode {
  readonly pool: Pool;
}

export interface ReachedNode extends ListedNode {
  readonly facts: Facts;
}

/** The file beside what was observed, with the conclusions that every resource draws from them. One that observes more adds its fields. */
export interface ClusterState extends Observed, WantedControlPlane {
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
  /** Where a balancer should send requests. */
  readonly backends: readonly string[];
  /** Set if the control plane is hosted. Its host is then the one backend. */
  readonly gateway: Gateway | undefined;
  /** The certificate of the cluster's CA, once it has one. */
  readonly authority: string | undefined;
  readonly packagedImages: PackagedImages | undefined;
}

export function clusterStateOf(file: Cluster, observed: Observed): ClusterState {
  const cluster = withBalancerAt(file, observed.nodes.find(({ machine }) => machine.apiAddress)?.machine.apiAddress);
  const uid = clusterUid(cluster, observed);
  // The address of a node that has left the file may have passed to any other, whose facts say nothing of this cluster.
  const isStranger = ({ name, facts }: ObservedNode): boolean => {
    if (!facts?.identity) return false;
    const { clusterName, clusterUid: stamped, nodeName } = facts.identity;
    return clusterName !== cluster.name || stamped !== (uid ?? stamped) || nodeName !== name;
  };
  const { hosting } = observed;
  const generation =
    hosting?.store?.record.generation ?? newestGeneration(observed.nodes.filter((node) => !isStranger(node)));
  const nodes = observed.nodes.map((node): KnownNode => {
    const membership = isStranger(node) ? "foreign" : membershipOf(node, cluster, observed.etcd, generation);
    const implied = hasJoined({ membership }) ? impliedRecord(node, membership, observed, generation) : undefined;
    // After a spread, V8 would give each node a shape of its own, and every resource would read them slowly.
    return Object.assign({}, node, { membership, record: node.facts?.record ?? implied });
  });
  const listed = nodes.filter((node): node is ListedNode => isListed(node));
  const controlPlanes = listed.filter(isControlPlane);
  const ours = controlPlanes.filter(({ membership }) => membership !== "foreign");
  const recordedFounders = ours.find(({ membership }) => membership === "founder")?.facts?.founding?.founders;
  const unfounded = hosting ? !hosting.store : !ours.some(hasRunEtcd);
  const gateway = hosting && gatewayOf(cluster);
  const founders = recordedFounders ?? controlPlanes.map(({ name, address = "" }) => ({ name, address }));
  const serving = servingControlPlanes({ nodes });
  const packagedImages = packagedImagesOf(cluster, observed, ours);
  return {
    ...observed,
    cluster,
    nodes,
    listed,
    departed: nodes.filter((node) => !isListed(node)),
    controlPlanes,
    workers: listed.filter((node) => !isControlPlane(node)),
    uid,
    unfounded,
    founders,
    // Before the first etcd starts, not every founder has the keys yet.
    backends: gateway ? [gateway.host] : (unfounded ? founders : serving).flatMap(({ address }) => address ?? []),
    gateway,
    authority: certificatesIn(hosting?.store?.keys["ca.crt"] ?? "")[0] ?? serving.map(authorityOf).find(Boolean),
    generation,
    packagedImages,
    ...wantedControlPlane(cluster, packagedImages, inheritedSafeguards(cluster, observed, ours), observed.included),
  };
}

/** What the cluster has so far. One that is yet to be made has all. */
function inheritedSafeguards(
  { adopted }: Cluster,
  { api, hosting }: Observed,
  controlPlanes: readonly KnownNode[],
): Safeguards[] {
  const running = runningConfigurations({ controlPlanes, hosting });
  if (running.length > 0) return running.map(safeguardsIn);
  if (hosting) return [everySafeguard];
  const founded = controlPlanes.flatMap(({ facts }) => facts?.founding?.safeguards ?? []);
  if (founded.length > 0 || api?.record) return api?.record ? [safeguardsIn(api.record.configuration)] : founded;
  // Data with no word of its safeguards is from a restore that the last release began.
  const isNew = controlPlanes.length > 0 && !adopted && !controlPlanes.some(({ facts }) => facts?.hasEtcdData);
  return isNew ? [everySafeguard] : [];
}

/** A running cluster keeps the kind of images that it has. A new one takes that of its bundle. */
function packagedImagesOf(
  cluster: Cluster,
  observed: Observed,
  controlPlanes: readonly KnownNode[],
): PackagedImages | undefined {
  const { hosting } = observed;
  if (hosting?.store) return hosting.store.record.images;
  const joined = controlPlanes.find(hasJoined);
  const bundle = readableBundles(observed).find(
    ({ kubernetesVersion }) => kubernetesVersion === cluster.kubernetes.version,
  );
  if (!joined && bundle) return bundle.packagedImages;
  return (joined ?? controlPlanes.find(({ facts }) => facts))?.facts?.images ?? hosting?.packagedImages;
}

function clusterUid({ name }: Cluster, { api, nodes, hosting }: Observed): string | undefined {
  if (hosting?.store) return hosting.store.record.uid;
  const stamps = nodes.filter((node) => isListed(node) && isControlPlane(node)).map(({ facts }) => facts?.identity);
  const inCloud = nodes.find(({ machine }) => machine.clusterUid !== undefined)?.machine;
  return api?.record?.uid ?? (stamps.find((stamp) => stamp?.clusterName === name) ?? inCloud)?.clusterUid;
}

function impliedRecord(
  node: ObservedNode,
  membership: Membership,
  { api }: Observed,
  generation: number,
): NodeRecord | undefined {
  const { address, version } = node.kube ?? {};
  if (address === undefined || version === undefined) return undefined;
  const plain = { extraArgs: {}, configuration: {} };
  const recorded = membership === "member" ? api?.record?.configuration : undefined;
  const kubelet = { version, ...(recorded ? safeguardedKubelet(plain, safeguardsIn(recorded)) : plain) };
  const controlPlane = isControlPlane(node) ? (api?.uploaded ?? api?.record?.configuration) : undefined;
  // Where no control plane has a record, only the cluster can tell. With a lower one, the agent would fence its host.
  return { address, kubelet, controlPlane, etcdGeneration: Math.max(generation, api?.notice?.generation ?? 0) };
}

export const hasJoined = ({ membership }: Pick<KnownNode, "membership">): boolean =>
  membership === "member" || membership === "adoptable";
export const mustJoin = ({ membership }: KnownNode): boolean => membership === "empty" || membership === "broken";

/** Of those that have joined. They differ while a change rolls out. */
export function runningConfigurations({
  controlPlanes,
  hosting,
}: Pick<Observed, "hosting"> & { readonly controlPlanes: readonly KnownNode[] }): ClusterConfiguration[] {
  if (hosting?.store) return [hosting.store.record.configuration];
  return controlPlanes.filter(hasJoined).flatMap(({ record }) => record?.controlPlane ?? []);
}

/** In milliseconds since 1970. A hosted control plane's clock is taken to be like this machine's. */
export const clusterTime = (state: ClusterState): number =>
  state.hosting?.time ?? findKeyHolder(state)?.facts?.time ?? 0;

/** The file's nodes that answer, and are this cluster's or free to be. */
export function reachedNodes({ listed }: ClusterState): ReachedNode[] {
  return listed.filter(isReached);
}

/** The control planes that serve the API, or are about to as founders. */
export function servingControlPlanes({ nodes }: Pick<ClusterState, "nodes">): KnownNode[] {
  return nodes.filter((node) => isControlPlane(node) && (hasJoined(node) || node.membership === "founder"));
}

/** A control plane that has the cluster's keys: the one that answered for the API, if any did. */
export function findKeyHolder(state: ClusterState): KnownNode | undefined {
  const serving = servingControlPlanes(state);
  return serving.find(({ name }) => name === state.api?.via) ?? serving[0];
}

export function keyHolder(state: ClusterState): KnownNode {
  const holder = findKeyHolder(state);
  if (holder) return holder;
  throw new KeeladmError(`no control plane of ${state.cluster.name} can be reached, or the cluster does not exist yet`);
}

/** A machine that is yet to be made, or a bare host, shows only part of what it will need. */
export const isUnseen = ({ membership, facts }: KnownNode): boolean =>
  membership === "empty" && (!facts || facts.missingPrograms.includes("ip"));

export const isAdopted = ({ membership, facts }: KnownNode): boolean =>
  membership === "adoptable" || facts?.identity?.adopted === true;

/** Why each of these nodes that gave no answer did not. */
export const silenceAmong = (nodes: readonly KnownNode[]): Problem[] =>
  nodes.filter(({ membership }) => membership === "unknown").map(silence);

export const isMember = ({ membership }: KnownNode): boolean => membership === "member";

export const isReached = (node: ListedNode): node is ReachedNode =>
  node.facts !== undefined && node.membership !== "foreign";
