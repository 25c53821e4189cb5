// What each kind of change does to the model. Each is told only what its real executor is. A run can be killed at every `yield`.

import assert from "node:assert/strict";
import { sha256 } from "../../src/clients/host/files.ts";
import { KeeladmError } from "../../src/errors.ts";
import { derivedFiles, sharedKeyPaths } from "../../src/kubeadm/control-plane-files.ts";
import { affectedComponents, differences } from "../../src/kubeadm/differences.ts";
import { encryptsSecrets } from "../../src/kubeadm/encryption.ts";
import { components, encryptionConfigPath, kubeadmPaths, manifestPath } from "../../src/kubeadm/paths.ts";
import { kubeletFiles } from "../../src/node/baseline.ts";
import { nodePaths, units } from "../../src/node/paths.ts";
import { labelChanges } from "../../src/resources/membership/labels-and-taints.ts";
import { osEffects } from "./os.ts";
import { readyRuntime, runtimeEffects } from "./runtime.ts";
import { day, noData, noKubernetes, now } from "./world.ts";

const including = (list, ...items) => [...new Set([...list, ...items])];
const without = (list, ...items) => list.filter((item) => !items.includes(item));
export const withoutNulls = (map) => Object.fromEntries(Object.entries(map).filter(([, value]) => value !== null));
const certificate = (kind) => ({ name: kind, kind, expiresAt: now + 365 * day, pem: "" });
const addFiles = (host, ...paths) => (host.kubernetesFiles = including(host.kubernetesFiles, ...paths));
const addSettings = (host, { apiServerFiles }) => addFiles(host, ...apiServerFiles.map(({ path }) => path));
const addressOn = (host) => host.defaultAddresses[0];

/** Stands for every request to the API: it fails unless the API answers. */
function api({ world, keyHolder }) {
  assert(keyHolder && world.servesApi(addressOn(keyHolder)), "the API does not answer");
  return world;
}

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

/** They are as their copies again. */
const rewrite = (host, paths) => (host.driftedFiles = host.driftedFiles.filter(({ path }) => !paths.includes(path)));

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

function startFounder({ world, host }) {
  if (host.restored && host.restored.token !== world.token) foundEtcd(world, host, host.restored);
  else if (!host.restored && (world.keys !== host.keys || !world.members.some((member) => world.holdsData(member)))) {
    const isOurs = ({ record, foreign, identity }) =>
      record && !foreign && identity.clusterUid === host.identity.clusterUid;
    assert(!world.listedHosts.some(isOurs), "a new cluster is made beside nodes of the old one");
    foundEtcd(world, host, { token: world.unique("token"), data: noData() });
  }
  const member = world.memberAt(addressOn(host));
  assert(member && (!member.name || world.holdsData(member)), "etcd does not take it as a founder");
  startStaticPods(host, member);
  startKubelet(host);
}

/** etcd's first start, as opposed to a founder that comes to an etcd which others have started. */
function foundEtcd(world, host, { token, data }) {
  for (const { name, address } of host.founding.founders) {
    const founder = world.hosts.get(address);
    assert.equal(founder.keys, host.keys, `etcd starts before ${name} has the keys`);
    assert.deepEqual(
      founder.founding?.founders,
      host.founding.founders,
      `etcd starts before ${name} has the list of founders`,
    );
    assert.equal(founder.restored?.token, host.restored?.token, `etcd starts before ${name} has the same data`);
  }
  const member = ({ address }) => ({ id: `${token} ${address}`, name: "", address, learner: false });
  Object.assign(world, {
    token,
    keys: host.keys,
    members: host.founding.founders.map(member),
    ...structuredClone(data),
  });
}

function register({ world, name, host }) {
  assert(world.reachesApi(host), "its balancer reaches no API server");
  if (world.nodes.has(name)) return;
  const unlabelled = { labels: {}, annotations: {}, taints: [], unschedulable: false };
  const controlPlane = host.identity.role === "control-plane";
  const createdAt = new Date(host.time).toISOString();
  world.nodes.set(name, {
    name,
    address: addressOn(host),
    controlPlane,
    createdAt,
    version: host.versions.kubelet,
    ...unlabelled,
  });
}

function recordJoin(host, record) {
  assert.equal(host.versions.kubelet, record.kubelet.version, "it joins with another version");
  Object.assign(host, { founding: undefined, joinPending: false, restored: undefined, record });
  host.writesPlainSecrets =
    record.controlPlane && (!encryptsSecrets(record.controlPlane) || host.encryptionMode === "reads");
}

function label(subject, { name, pool, providerID }) {
  const kube = api(subject).nodes.get(name);
  const { metadata, spec } = labelChanges(pool, kube, providerID).patch();
  kube.labels = withoutNulls({ ...kube.labels, ...metadata.labels });
  kube.annotations = withoutNulls({ ...kube.annotations, ...metadata.annotations });
  Object.assign(kube, spec);
}

function* clear({ host }) {
  Object.assign(host, { record: undefined, founding: undefined, joinPending: true });
  yield;
  Object.assign(host, noKubernetes(), { sender: undefined });
}

function* prepare({ host }, { stale, unwanted, seed, units: wanted }) {
  const stopped = [...stale.map(({ unit }) => unit).filter((unit) => unit !== units.balancer), seed && units.balancer];
  host.activeUnits = without(host.activeUnits, ...stopped, !wanted.includes(units.virtualIp) && units.virtualIp);
  yield;
  const kept = Object.entries(host.fileHashes).filter(([path]) => !unwanted.includes(path));
  host.fileHashes = Object.fromEntries([...kept, ...stale.map(({ path, content }) => [path, sha256(content)])]);
  if (seed) host.backends = seed.backends;
  yield;
  host.activeUnits = including(host.activeUnits, ...without(wanted, "kubelet.service"));
}

function* forget(subject, name) {
  api(subject).nodes.delete(name);
  yield;
  api(subject).entries.delete(name);
}

const renew = (host, kind) =>
  (host.certificates = host.certificates.map((old) => (old.kind === kind ? certificate(kind) : old)));

/** By the change's kind. Each takes its subject, and the change's input. */
export const effects = {
  ...osEffects,
  ...runtimeEffects,
  "stamp-host"({ host }, { identity }) {
    host.identity = identity;
  },
  *"create-keys"({ world, host }, { founding }) {
    takeKeys(host, world.unique("keys"));
    yield;
    host.founding = founding;
  },
  *"share-keys"({ host, keyHolder }, { founding }) {
    takeKeys(host, keyHolder?.keys);
    yield;
    host.founding = founding;
  },
  *"install-software"({ host }, { version, isNew }) {
    host.missingPrograms = host.missingPrograms.filter((name) => name.startsWith("kube"));
    if (!isNew) return;
    host.activeUnits = without(host.activeUnits, units.balancer);
    yield;
    Object.assign(host, { missingPrograms: [], versions: { ...host.versions, kubeadm: version, kubelet: version } });
  },
  "configure-runtime"({ host }, { desired: { cgroupDriver } }) {
    host.containerd = { ...readyRuntime().containerd, cgroupDriver };
  },
  "prepare-node": prepare,
  "update-virtual-ip": prepare,
  "restore-files"({ host }, { lost, record }) {
    addFiles(host, ...without(lost, nodePaths.record));
    host.record ??= record;
  },
  "fence-node"({ host }) {
    Object.assign(host, { fenced: true, manifests: [], activeUnits: ["containerd.service", units.balancer] });
  },
  "announce-generation"(subject, { generation, node }) {
    if (node) subject.host.announcedGeneration = generation;
    else api(subject).notice = { generation };
  },
  "start-services"(subject, { units: started, registers }) {
    if (subject.host.kubeletFails) throw new KeeladmError("the kubelet keeps exiting");
    subject.host.activeUnits = including(subject.host.activeUnits, ...started);
    // A kubelet registers as it starts, if it can.
    if (registers || subject.world.reachesApi(subject.host)) register(subject);
  },
  "redirect-agent"({ host }, { addresses }) {
    host.backends = addresses;
  },
  "start-etcd"(subject) {
    startFounder(subject);
    subject.host.manifests = ["etcd"];
  },
  *"start-control-plane"(subject, { record, kubeadm }) {
    addSettings(subject.host, kubeadm);
    startFounder(subject);
    yield;
    register(subject);
    yield;
    recordJoin(subject.host, record);
  },
  "await-api"({ world }) {
    assert(world.observe().api, "the API does not come back");
  },
  "configure-cluster"(subject, { record, upgrades }) {
    const world = api(subject);
    const versions = world.members.map(
      ({ address }) => world.hosts.get(address).record?.controlPlane?.kubernetesVersion,
    );
    if (upgrades)
      assert.deepEqual(
        without(versions, undefined, record.configuration.kubernetesVersion),
        [],
        "an API server is behind",
      );
    world.record = record;
  },
  *"share-secrets-key"({ world }, names) {
    for (const name of names) {
      Object.assign(world.host(name), { encryptionMode: "reads" });
      addFiles(world.host(name), encryptionConfigPath);
      yield;
      world.host(name).encryptionStep = "reads";
    }
  },
  *"encrypt-new-secrets"(subject) {
    const { world, host } = subject;
    for (const { address } of world.members)
      assert(encryptsSecrets(world.hosts.get(address).record.controlPlane), "an API server could not read them");
    Object.assign(host, { encryptionStep: "reads", encryptionMode: "writes" });
    yield;
    host.writesPlainSecrets = false;
    yield;
    host.encryptionStep = "writes";
  },
  *"encrypt-old-secrets"(subject, names) {
    const world = api(subject);
    assert(!names.some((name) => world.host(name).writesPlainSecrets), "an API server still writes plain text");
    world.hasPlainSecrets = false;
    for (const name of names) {
      yield;
      world.host(name).encryptionStep = undefined;
    }
  },
  "check-kubelet-certificates"({ world }, { kubelets }) {
    const behind = kubelets.find(
      ({ address }) => !world.hosts.get(address).record.kubelet.configuration.serverTLSBootstrap,
    );
    if (behind) throw new KeeladmError(`gave up waiting for ${behind.name}`);
  },
  "clear-node": clear,
  *"join-node"(subject, { entry, record, labelling, deletesNode, kubeadm }) {
    const { world, name, host, keyHolder } = subject;
    assert(api(subject).record || entry.role === "worker", "the cluster is not configured");
    world.entries.set(name, entry);
    yield;
    if (deletesNode) world.nodes.delete(name);
    yield;
    host.joinPending = true;
    if (entry.role === "control-plane") {
      takeKeys(host, keyHolder.keys);
      host.encryptionMode = keyHolder.encryptionMode;
      addSettings(host, kubeadm);
      yield;
      assert(!world.memberAt(entry.address), "etcd has a member at its address");
      assert(
        world.members.every((other) => world.runs(other) && !other.learner),
        "etcd refuses a new member",
      );
      const member = { id: world.unique("member"), name: "", address: entry.address, learner: true };
      world.members.push(member);
      yield;
      startStaticPods(host, member);
      yield;
      member.learner = false;
    }
    startKubelet(host);
    register(subject);
    yield;
    recordJoin(host, record);
    yield;
    label(subject, labelling);
  },
  "record-node"(subject, entry) {
    api(subject).entries.set(entry.name, entry);
  },
  "label-node": label,
  "stage-artifacts"({ host }, { version }) {
    host.stagedVersions = including(host.stagedVersions, version);
  },
  "take-snapshot"({ host }) {
    host.snapshots = [...host.snapshots, { name: "before-upgrade.db", time: host.time }];
  },
  *"update-control-plane"(subject, { record, candidates, installs, kubeadm }) {
    const { host } = subject;
    host.interrupted ??= "control-plane";
    addSettings(host, kubeadm);
    yield;
    if (installs) assert(host.stagedVersions.includes(installs), "the new version is not staged");
    const changed = affectedComponents(differences(host.record.controlPlane, record.controlPlane));
    const isEdited = (name) => host.driftedFiles.some(({ path, baseline }) => path === manifestPath(name) && baseline);
    yield* swapStaticPods(
      subject,
      candidates.filter((name) => changed.includes(name) || isEdited(name) || !host.manifests.includes(name)),
    );
    rewrite(host, candidates.map(manifestPath));
    yield;
    host.record = record;
    yield;
    host.interrupted = undefined;
  },
  *"update-kubelet"(subject, { record, wanted, installs, withStaticPods }) {
    const { world, name, host } = subject;
    if (installs) {
      assert(host.stagedVersions.includes(wanted.version), "the new version is not staged");
      assert.equal(api(subject).record.configuration.kubernetesVersion, `v${wanted.version}`, "the kubelet is ahead");
    }
    const kube = api(subject).nodes.get(name);
    if (host.versions.kubelet !== wanted.version && world.nodes.size > 1)
      assert(kube.unschedulable, "it has not been drained");
    if (host.updateFails) throw new KeeladmError("its old configuration is back");
    host.interrupted ??= "kubelet";
    yield;
    if (installs) host.versions = { ...host.versions, kubeadm: wanted.version, kubelet: wanted.version };
    if (withStaticPods) yield* swapStaticPods(subject, components);
    kube.version = wanted.version;
    rewrite(host, [...kubeletFiles, ...(withStaticPods ? components.map(manifestPath) : [])]);
    yield;
    host.record = record;
    yield;
    host.interrupted = undefined;
    yield;
    host.stagedVersions = without(host.stagedVersions, wanted.version);
  },
  "restore-kubelet": ({ host }, { paths }) => void rewrite(host, paths),
  "record-baseline": ({ host }, baseline) =>
    void rewrite(host, [...baseline.kubeletFiles, ...baseline.manifests.map(manifestPath)]),
  *"renew-certificates"({ host }) {
    host.restartDue = true;
    renew(host, "control-plane");
    yield;
    host.restartDue = false;
  },
  "renew-kubelet-certificate": ({ host }) => void renew(host, "kubelet"),
  *"remove-etcd-member"({ world, host }, { id, stops }) {
    if (stops) host.manifests = host.manifests.filter((pod) => pod === "etcd");
    yield;
    assert(world.hasQuorum, "etcd cannot agree on the removal");
    world.members = world.members.filter((member) => member.id !== id);
  },
  *"reset-host"(subject) {
    yield* clear(subject);
    yield;
    Object.assign(subject.host, {
      identity: undefined,
      joinPending: false,
      stagedVersions: [],
      snapshots: [],
      announcedGeneration: 0,
    });
  },
  "forget-node": forget,
  "delete-node": forget,
  "await-ready"(subject, name) {
    if (subject.host.kubeletFails || subject.host.notReady) throw new KeeladmError("gave up waiting for the node");
    assert(api(subject).isReady(subject.world.nodes.get(name)), "it does not become Ready");
  },
  "configure-backups"({ host }, { settings }) {
    host.sender = { settingsSha256: sha256(settings), since: host.time };
  },
  "stop-backups"({ host }) {
    host.sender = undefined;
  },
  "save-present-state"({ world, host }) {
    host.snapshots = [...host.snapshots, { name: "before-restore.db", time: host.time, backup: world.backup() }];
  },
  "prepare-restore"({ host }) {
    if (host.isFull) throw new KeeladmError("it has no room");
  },
  *"stop-control-plane"(subject) {
    yield* clear(subject);
    subject.host.wasClearedForRestore = true;
  },
  *"restore-etcd"(subject, { backup, clears, history: { token } }) {
    const { world, host } = subject;
    const serving = world.file.controlPlanes.filter((name) => world.host(name).record && world.host(name).hasEtcdData);
    assert.deepEqual(serving, [], "two histories are about at once");
    if (clears) yield* clear(subject);
    takeKeys(host, backup.keys);
    yield;
    Object.assign(host, {
      hasEtcdData: true,
      memberId: `${token} ${addressOn(host)}`,
      restored: { token, data: backup.data },
    });
  },
  "appoint-founder"({ host }, founding) {
    host.founding = founding;
  },
  *"recover-etcd"({ world, name, host }, { record, isRebuilt, history: { token } }) {
    if (!isRebuilt) {
      host.record = record;
      yield;
      Object.assign(host, { fenced: false, interrupted: "recovery", manifests: [] });
      yield;
      const member = { id: `${token} ${record.address}`, name, address: record.address, learner: false };
      host.memberId = member.id;
      Object.assign(world, { token, members: [member] });
      yield;
    }
    host.activeUnits = including(
      host.activeUnits,
      "containerd.service",
      "kubelet.service",
      units.balancer,
      units.agent,
    );
    host.manifests = including(host.manifests, "etcd");
    yield;
    Object.assign(host, { manifests: components, interrupted: undefined });
  },
};
