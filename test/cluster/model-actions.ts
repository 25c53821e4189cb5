// What each of src/cluster/actions/ does to the model. A run can be killed at every `yield`.

import assert from "node:assert/strict";
import { sha256 } from "../../src/clients/host/files.ts";
import { cordonAnnotation, drainedAnnotation } from "../../src/clients/kube/drain.ts";
import { needsMending } from "../../src/cluster/planner/control-plane.ts";
import { lostFiles } from "../../src/cluster/planner/lost-files.ts";
import { balancerNeed } from "../../src/cluster/safety/balancer-writer.ts";
import { entryFor, isRecordedMachine } from "../../src/cluster/safety/inventory.ts";
import { managedChanges } from "../../src/cluster/wanted-files.ts";
import { derivedFiles, sharedKeyPaths } from "../../src/kubeadm/control-plane-files.ts";
import { affectedComponents, differences } from "../../src/kubeadm/differences.ts";
import { components, encryptionConfigPath, kubeadmPaths } from "../../src/kubeadm/paths.ts";
import { nodePaths, units } from "../../src/node/paths.ts";
import { markChanges } from "../../src/resources/membership/labels-and-taints.ts";
import { unitsOf } from "../../src/resources/services/managed-files.ts";
import { backendAddresses, hasJoined, servingControlPlanes, wantedKubelet } from "../../src/state/cluster-state.ts";
import { osEffects } from "./model-os.ts";
import { day, noKubernetes, now } from "./model.ts";

export const agentSource = "// the agent";

const including = (list, ...items) => [...new Set([...list, ...items])];
const without = (list, ...items) => list.filter((item) => !items.includes(item));
const withoutNulls = (map) => Object.fromEntries(Object.entries(map).filter(([, value]) => value !== null));
const certificate = (kind) => ({ name: kind, kind, expiresAt: now + 365 * day, pem: "" });

function keyHolder({ world, situation }) {
  const serving = servingControlPlanes(situation);
  const holder = serving.find(({ name }) => name === situation.api?.via) ?? serving[0];
  assert(holder, "no control plane has the keys");
  return world.hosts.get(holder.machine.address);
}

/** Stands for every request to the API: it fails unless the API answers. */
function api(context) {
  assert(context.world.servesApi(keyHolder(context).defaultAddresses[0]), "the API does not answer");
  return context.world;
}

const addFiles = (host, ...paths) => (host.kubernetesFiles = including(host.kubernetesFiles, ...paths));

function takeKeys(host, keys) {
  assert(keys, "there are no keys to copy");
  addFiles(host, ...sharedKeyPaths, encryptionConfigPath);
  Object.assign(host, { keys, certificates: [certificate("authority")] });
}

function startKubelet(host) {
  addFiles(host, kubeadmPaths.ca, kubeadmPaths.kubeletKubeconfig);
  host.hasKubeletConfig = true;
  host.certificates = [...host.certificates, certificate("kubelet")];
  host.activeUnits = including(host.activeUnits, "kubelet.service");
}

function startStaticPods(host, member) {
  Object.assign(host, { manifests: components, hasEtcdData: true, memberId: member.id });
  addFiles(host, ...[...derivedFiles.values()].flat());
  host.certificates = [...host.certificates, certificate("control-plane")];
}

function* swapStaticPods({ world, host }, swapped) {
  host.manifests = without(host.manifests, ...without(swapped, "etcd"), swapped.includes("etcd") && "kube-apiserver");
  yield;
  host.manifests = without(host.manifests, ...swapped);
  yield;
  host.manifests = including(host.manifests, "etcd");
  yield;
  assert(world.hasQuorum, "its etcd does not become healthy");
  host.manifests = components;
  yield;
}

function startFounder(context) {
  const { world, node, host } = context;
  if (world.keys !== host.keys || !world.members.some((member) => world.holdsData(member))) foundEtcd(context);
  const member = world.memberAt(node.address);
  assert(member && (!member.name || world.holdsData(member)), "etcd does not take it as a founder");
  startStaticPods(host, member);
  startKubelet(host);
}

function register({ world, node, host }) {
  assert(world.reachesApi(host), "its balancer reaches no API server");
  if (world.nodes.has(node.name)) return;
  const { name, address, role } = node;
  const marks = { labels: {}, annotations: {}, taints: [], unschedulable: false };
  const version = host.versions.kubelet;
  world.nodes.set(name, { name, address, controlPlane: role === "control-plane", version, ...marks });
}

function recordJoin({ situation, node, host }) {
  assert.equal(host.versions.kubelet, situation.cluster.kubernetes.version, "it joins with another version");
  Object.assign(host, { founding: undefined, joinPending: false });
  host.record = {
    address: node.address,
    kubelet: wantedKubelet(situation, node),
    controlPlane: node.role === "control-plane" ? situation.configuration : undefined,
    etcdGeneration: situation.generation,
  };
}

function label(context) {
  const kube = api(context).nodes.get(context.node.name);
  const { metadata, spec } = markChanges(context.node.pool, kube).patch;
  kube.labels = withoutNulls({ ...kube.labels, ...metadata.labels });
  kube.annotations = withoutNulls({ ...kube.annotations, ...metadata.annotations });
  kube.taints = spec.taints;
}

function* drain(context) {
  const kube = api(context).nodes.get(context.node.name);
  if (!kube.unschedulable) kube.annotations = { ...kube.annotations, [cordonAnnotation]: "true" };
  kube.unschedulable = true;
  yield;
  context.world.pods = context.world.pods.filter(({ node }) => node !== kube.name);
  kube.annotations = { ...kube.annotations, [drainedAnnotation]: "true" };
}

function uncordon(context) {
  const kube = api(context).nodes.get(context.node.name);
  if (kube.annotations[cordonAnnotation]) kube.unschedulable = false;
  kube.annotations = withoutNulls({ ...kube.annotations, [cordonAnnotation]: null, [drainedAnnotation]: null });
}

function* clear({ host }) {
  Object.assign(host, { record: undefined, founding: undefined, joinPending: true });
  yield;
  Object.assign(host, noKubernetes());
}

/** etcd's first start, as opposed to a founder that comes to an etcd which others have started. */
function foundEtcd({ world, situation, host }) {
  for (const { name, address } of host.founding.founders) {
    const founder = world.hosts.get(address);
    assert.equal(founder.keys, host.keys, `etcd starts before ${name} has the keys`);
    assert.deepEqual(founder.founding, host.founding, `etcd starts before ${name} has the list of founders`);
  }
  assert(!situation.listed.some(({ record }) => record), "a new cluster is made beside nodes of the old one");
  const member = ({ address }) => ({ id: world.unique("member"), name: "", address, learner: false });
  const empty = { nodes: new Map(), entries: new Map(), record: undefined };
  Object.assign(world, { keys: host.keys, members: situation.founders.map(member), ...empty });
}

export const perform = {
  ...osEffects,
  "start-machine"() {
    assert.fail("the model's hosts are servers, which always count as running");
  },
  "stamp-host"({ situation, node: { name, role }, host, newUid }) {
    host.identity = { clusterUid: situation.uid ?? newUid, clusterName: situation.cluster.name, nodeName: name, role };
  },
  *"create-keys"({ world, situation, host }) {
    takeKeys(host, world.unique("keys"));
    yield;
    host.founding = { founders: situation.founders };
  },
  *"share-keys"(context) {
    takeKeys(context.host, keyHolder(context).keys);
    yield;
    context.host.founding = { ...keyHolder(context).founding };
  },
  *"install-software"({ situation, node, host }) {
    const { version } = situation.cluster.kubernetes;
    host.missingPrograms = host.missingPrograms.filter((name) => name.startsWith("kube"));
    if (hasJoined(node)) return;
    host.activeUnits = without(host.activeUnits, "keeladm-balancer.service");
    yield;
    Object.assign(host, { missingPrograms: [], versions: { ...host.versions, kubeadm: version, kubelet: version } });
  },
  "update-virtual-ip": (context) => perform["prepare-node"](context),
  "restore-files"({ situation, node, host }) {
    const lost = lostFiles(node, situation);
    addFiles(host, ...without(lost, nodePaths.record));
    host.record ??= node.record;
  },
  "fence-node"({ host }) {
    Object.assign(host, {
      fenced: true,
      manifests: [],
      activeUnits: ["containerd.service", "keeladm-balancer.service"],
    });
  },
  "announce-generation"(context) {
    const { generation } = context.situation;
    if (context.host) context.host.announcedGeneration = generation;
    else api(context).notice = { generation };
  },
  *"prepare-node"({ situation, node, host }) {
    const backends = backendAddresses(situation);
    const seeding = balancerNeed(node, backends) === "seed";
    const outdated = managedChanges(situation, agentSource)(node, host);
    const stopped = [
      "keeladm-agent.service",
      ...(seeding ? [units.balancer] : []),
      ...(outdated.stale.some(({ unit }) => unit === units.virtualIp) || !situation.cluster.api.loadBalancer
        ? [units.virtualIp]
        : []),
    ];
    host.activeUnits = without(host.activeUnits, ...stopped);
    yield;
    const { stale } = managedChanges(situation, agentSource)(node, { ...host, fileHashes: {} });
    host.fileHashes = Object.fromEntries(stale.map(({ path, content }) => [path, sha256(content)]));
    if (seeding) host.backends = backends;
    yield;
    host.activeUnits = including(
      host.activeUnits,
      ...without(unitsOf(situation.cluster, node.role), "kubelet.service"),
    );
  },
  "start-services"(context) {
    context.host.activeUnits = unitsOf(context.situation.cluster, context.node.role);
    if (context.situation.api && !context.node.kube) register(context);
  },
  "redirect-agent"({ situation, host }) {
    host.backends = backendAddresses(situation);
  },
  "start-etcd"(context) {
    startFounder(context);
    context.host.manifests = ["etcd"];
  },
  *"start-control-plane"(context) {
    startFounder(context);
    yield;
    register(context);
    yield;
    recordJoin(context);
  },
  "await-api"({ world }) {
    assert(world.look().api, "the API does not come back");
  },
  "configure-cluster"(context) {
    const { uid, cluster, configuration } = context.situation;
    const world = api(context);
    const versions = world.members.map(
      ({ address }) => world.hosts.get(address).record?.controlPlane?.kubernetesVersion,
    );
    if (world.record && world.record.configuration.kubernetesVersion !== configuration.kubernetesVersion)
      assert.deepEqual(without(versions, undefined, configuration.kubernetesVersion), [], "an API server is behind");
    const settings = { cni: cluster.network.cni.name, kubeProxyMode: cluster.kubernetes.kubeProxy.mode };
    world.record = { uid, name: cluster.name, ...settings, configuration };
  },
  "clear-node": clear,
  *"join-node"(context) {
    const { world, node, host } = context;
    assert(api(context).record || node.role === "worker", "the cluster is not configured");
    world.entries.set(node.name, entryFor(node));
    yield;
    world.nodes.delete(node.name);
    yield;
    host.joinPending = true;
    if (node.role === "control-plane") {
      takeKeys(host, keyHolder(context).keys);
      yield;
      assert(!world.memberAt(node.address), "etcd has a member at its address");
      assert(
        world.members.every((other) => world.runs(other) && !other.learner),
        "etcd refuses a new member",
      );
      const member = { id: world.unique("member"), name: "", address: node.address, learner: true };
      world.members.push(member);
      yield;
      startStaticPods(host, member);
      yield;
      member.learner = false;
    }
    startKubelet(host);
    register(context);
    yield;
    recordJoin(context);
    yield;
    label(context);
  },
  "record-node"(context) {
    api(context).entries.set(context.node.name, entryFor(context.node));
  },
  "label-node": label,
  "stage-artifacts"({ situation, host }) {
    host.stagedVersions = including(host.stagedVersions, situation.cluster.kubernetes.version);
  },
  "take-snapshot"({ host }) {
    host.snapshots = [...host.snapshots, { name: "before-upgrade.db", time: host.time }];
  },
  *"update-control-plane"({ world, situation, node, host }) {
    const { configuration, cluster } = situation;
    host.interrupted ??= "control-plane";
    yield;
    if (host.record.controlPlane.kubernetesVersion !== configuration.kubernetesVersion)
      assert(host.stagedVersions.includes(cluster.kubernetes.version), "the new version is not staged");
    const changed = affectedComponents(differences(host.record.controlPlane, configuration));
    const missing = needsMending(node) ? without(components, ...host.manifests) : [];
    yield* swapStaticPods({ world, host }, [...changed, ...missing]);
    host.record = { ...host.record, controlPlane: configuration };
    yield;
    host.interrupted = undefined;
  },
  *"update-kubelet"(context) {
    const { situation, node, host } = context;
    const wanted = wantedKubelet(situation, node);
    if (wanted.version !== host.record.kubelet.version) {
      assert(host.stagedVersions.includes(wanted.version), "the new version is not staged");
      assert.equal(api(context).record.configuration.kubernetesVersion, `v${wanted.version}`, "the kubelet is ahead");
      if (context.action.evicts) yield* drain(context);
    }
    host.interrupted ??= "kubelet";
    yield;
    const upgrade = wanted.version !== host.record.kubelet.version;
    host.versions = { ...host.versions, kubeadm: wanted.version, kubelet: wanted.version };
    if (upgrade && node.role === "control-plane") yield* swapStaticPods(context, components);
    api(context).nodes.get(node.name).version = wanted.version;
    host.record = { ...host.record, kubelet: wanted };
    yield;
    host.interrupted = undefined;
    yield;
    uncordon(context);
    host.stagedVersions = without(host.stagedVersions, wanted.version);
  },
  *"renew-certificates"({ host }) {
    host.restartDue = true;
    host.certificates = host.certificates.map((old) => (old.kind === "control-plane" ? certificate(old.kind) : old));
    yield;
    host.restartDue = false;
  },
  "renew-kubelet-certificate"({ host }) {
    host.certificates = host.certificates.map((old) => (old.kind === "kubelet" ? certificate(old.kind) : old));
  },
  "drain-node": drain,
  "uncordon-node": uncordon,
  *"remove-etcd-member"({ world, situation, action, node, host }) {
    if (node && isRecordedMachine(node, situation.uid)) host.manifests = host.manifests.filter((pod) => pod === "etcd");
    yield;
    assert(world.hasQuorum, "etcd cannot agree on the removal");
    world.members = world.members.filter(({ id }) => id !== action.member);
  },
  *"reset-host"(context) {
    yield* clear(context);
    yield;
    Object.assign(context.host, { identity: undefined, stagedVersions: [], snapshots: [] });
  },
  "forget-node": (context) => perform["delete-node"](context),
  *"delete-node"(context) {
    api(context).nodes.delete(context.node.name);
    yield;
    api(context).entries.delete(context.node.name);
  },
  "await-ready"(context) {
    assert(api(context).isReady(context.node), "it does not become Ready");
  },
};
