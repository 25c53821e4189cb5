// A cluster in memory: hosts, etcd and the API, and what keeladm would observe of them.

import { wantedBackends } from "../../src/agent/node-network.ts";
import { ownArchitecture } from "../../src/artifacts/source.ts";
import { entrancesAmong } from "../../src/engine/hosts/control-plane.ts";
import { sharedKeyPaths } from "../../src/kubeadm/control-plane-files.ts";
import { kubeadmPaths } from "../../src/kubeadm/paths.ts";
import { nothingPlaced } from "../../src/resources/files/placed-files.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { clusterStateOf } from "../../src/state/cluster-state.ts";
import { departedMachines, identifyDeparted, identifyListed } from "../../src/state/identify.ts";
import { plainOs } from "./os.ts";
import { readyRuntime } from "./runtime.ts";

export const now = Date.UTC(2026, 0, 1);
export const day = 86_400_000;

/** `cp-2` is at 192.0.2.12, and `worker-2` at 192.0.2.102. */
export const addressOf = (name) => `192.0.2.${(name.startsWith("cp") ? 10 : 100) + Number(name.split("-")[1])}`;
export const names = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index + 1}`);

/** `file` has the names of `controlPlanes` and `workers`, a `workerPool` with that pool's settings, and any of `spec`. */
export function clusterOf({ controlPlanes, workers, workerPool, ...spec }) {
  const hosts = (listed) => listed.map((host) => (typeof host === "string" ? addressOf(host) : host));
  const pools = [
    { name: "control", role: "control-plane", hosts: hosts(controlPlanes) },
    { name: "work", role: "worker", hosts: hosts(workers), ...workerPool },
  ].filter((pool) => pool.hosts.length > 0);
  const metadata = { name: "prod" };
  return parseCluster(
    JSON.stringify({ apiVersion: "keeladm/v1", kind: "Cluster", metadata, spec: { ...spec, pools } }),
  );
}

/** The facts of a host with no Kubernetes on it. */
export const noKubernetes = () => ({
  activeUnits: ["containerd.service"],
  fileHashes: {},
  backends: [],
  founding: undefined,
  record: undefined,
  manifests: [],
  // But for the manifests.
  kubernetesFiles: [],
  // `factsOf` works these out. If it added the keys, V8 would give each host's facts a shape of their own, unlike real ones.
  kubeletVersions: {},
  hasKubeletKubeconfig: false,
  hasAdminConfig: false,
  hasKubeletConfig: false,
  fenced: false,
  hasEtcdData: false,
  certificates: [],
  interrupted: undefined,
  restartDue: false,
  encryptionMode: undefined,
  encryptionStep: undefined,
  driftedFiles: [],
  // Beyond the real facts: whose keys it has, which etcd member its data is of, and a backup that it has yet to start on.
  keys: undefined,
  memberId: undefined,
  restored: undefined,
  writesPlainSecrets: false,
});

export const freshHost = (hostName, address, machineId) => ({
  ...noKubernetes(),
  up: true,
  hostName,
  machineId,
  bootId: `first boot of ${machineId}`,
  time: now,
  clockOffset: 0,
  cpus: 4,
  memoryMiB: 8192,
  systemd: true,
  localHost: false,
  networks: [{ address, cidr: `${address}/16`, interface: "eth0" }],
  defaultAddresses: [address],
  ...plainOs(),
  architecture: ownArchitecture,
  ...readyRuntime(),
  placed: nothingPlaced,
  loadedImages: [],
  listeningPorts: [22],
  missingPrograms: [],
  versions: { kubeadm: "1.33.4", kubelet: "1.33.4", node: "22.0.0" },
  stagedVersions: [],
  images: { repository: "keeladm.local", etcdTag: "3.5.16", corednsTag: "1.8.4" },
  identity: undefined,
  snapshots: [],
  busy: false,
  joinPending: false,
  announcedGeneration: 0,
  unreadKubeletFlags: [],
  overriddenKubeletFlags: [],
});

const factsOf = (host) => ({
  ...host,
  kubeletVersions: host.record ? { installed: host.versions.kubelet, running: host.versions.kubelet } : {},
  hasKubeletKubeconfig: host.kubernetesFiles.includes(kubeadmPaths.kubeletKubeconfig),
  hasAdminConfig: host.kubernetesFiles.includes(kubeadmPaths.adminConfig),
});

export function loseFile(host, path) {
  host.kubernetesFiles = host.kubernetesFiles.filter((other) => other !== path);
}

export const noData = () => ({ nodes: new Map(), entries: new Map(), record: undefined, notice: undefined });

export class World {
  file;
  hosts = new Map();
  /** The keys that etcd was founded with, its members, and the one that leads. */
  keys;
  token;
  members = [];
  leader;
  /** What the API holds. */
  nodes = new Map();
  entries = new Map();
  record;
  addons = [];
  notice;
  /** As NAMESPACE/NAME. */
  policies = [];
  /** As `riskTo` gives them. */
  pods = [];
  rebootRequest;
  /** The names of the hosts that have been rebooted, in their order. */
  boots = [];
  /** What is on the operator's disk. */
  bundles = [];
  /** The operator's. */
  clock = now;
  #serial = 0;

  constructor(controlPlanes, workers) {
    this.file = {
      controlPlanes: names("cp", controlPlanes),
      workers: names("worker", workers),
      kubernetes: { version: "1.33.4" },
    };
  }

  unique(kind) {
    return `${kind}-${++this.#serial}`;
  }

  host(name) {
    if (!this.hosts.has(addressOf(name))) this.wipe(name);
    return this.hosts.get(addressOf(name));
  }

  wipe(name) {
    this.hosts.set(addressOf(name), freshHost(name, addressOf(name), this.unique("machine")));
  }

  /** Puts a working node of another cluster at the host's address. */
  giveAway(name, identity = { clusterName: "other", clusterUid: "other" }) {
    this.wipe(name);
    Object.assign(this.host(name), {
      foreign: true,
      identity: identity
        ? { nodeName: name, role: name.startsWith("cp") ? "control-plane" : "worker", ...identity }
        : undefined,
      record: identity
        ? {
            address: addressOf(name),
            kubelet: { version: "1.33.4", extraArgs: {}, configuration: {} },
            etcdGeneration: 5,
          }
        : undefined,
      kubernetesFiles: [kubeadmPaths.kubeletKubeconfig, ...sharedKeyPaths],
      hasEtcdData: name.startsWith("cp"),
    });
  }

  unlist(...removed) {
    for (const role of ["controlPlanes", "workers"])
      this.file[role] = this.file[role].filter((name) => !removed.includes(name));
  }

  get listedHosts() {
    return [...this.file.controlPlanes, ...this.file.workers].flatMap((name) =>
      typeof name === "string" ? this.host(name) : [],
    );
  }

  factsAt(address) {
    return factsOf(this.hosts.get(address));
  }

  backup() {
    const { keys, nodes, entries, record, notice } = this;
    const { configuration, uid: clusterUid } = record;
    const members = this.members.map(({ name, address }) => ({ name, address }));
    const manifest = {
      clusterName: "prod",
      clusterUid,
      configuration,
      members,
      etcdGeneration: this.observe().generation,
    };
    return { manifest, keys, data: structuredClone({ nodes, entries, record, notice }) };
  }

  holdsData({ id, address }) {
    const host = this.hosts.get(address);
    return host.hasEtcdData && host.memberId === id;
  }

  runs(member) {
    return this.holdsData(member) && runsPod(this.hosts.get(member.address), "etcd");
  }

  get voters() {
    return this.members.filter(({ learner }) => !learner);
  }

  get hasQuorum() {
    return this.voters.filter((member) => this.runs(member)).length * 2 > this.voters.length;
  }

  memberAt(address) {
    return this.members.find((member) => member.address === address);
  }

  servesApi(address) {
    const member = this.memberAt(address);
    return this.hasQuorum && member && this.runs(member) && runsPod(this.hosts.get(address), "kube-apiserver");
  }

  /** What happens by itself: etcd elects a leader, kubelets report their versions, and agents keep their balancers current. */
  settle() {
    if (!this.hasQuorum) return;
    const running = this.members.filter((member) => this.runs(member));
    for (const member of running) member.name = this.hosts.get(member.address).identity.nodeName;
    if (!running.some(({ id }) => id === this.leader)) this.leader = running.find(({ learner }) => !learner).id;
    for (const host of this.hosts.values()) {
      const follows = host.up && host.record && host.activeUnits.includes("keeladm-agent.service");
      const node = this.nodes.get(host.identity?.nodeName);
      if (node && this.isReady(node) && this.reachesApi(host))
        Object.assign(node, { version: this.hosts.get(node.address).versions.kubelet, bootId: host.bootId });
      if (follows && this.reachesApi(host)) host.backends = wantedBackends([...this.nodes.values()], host.backends);
    }
  }

  reachesApi(host) {
    return host.backends.some((address) => this.servesApi(address));
  }

  isReady({ name, address }) {
    const host = this.hosts.get(address);
    const runs = host.up && factsOf(host).hasKubeletKubeconfig && host.activeUnits.includes("kubelet.service");
    return runs && !host.notReady && !host.foreign && host.identity?.nodeName === name;
  }

  machinesOf({ pools }) {
    for (const name of [...this.file.controlPlanes, ...this.file.workers])
      if (typeof name === "string") this.host(name);
    return pools.flatMap(({ name, hosts }) => hosts.map((host) => ({ ...host, pool: name, state: "running" })));
  }

  /** As the engine's `observe` does it. */
  observe(cluster = clusterOf(this.file), unchanged = []) {
    this.settle();
    const machines = this.machinesOf(cluster);
    const probe = (machine) => {
      if (machine.state !== "running") return { machine };
      const known = unchanged.find((node) => node.machine.address === machine.address)?.facts;
      if (known) return { machine, facts: known };
      const host = this.hosts.get(machine.address);
      const failure = { kind: "unreachable", message: "no route to host", hint: undefined };
      return host.up && !host.refusesSsh ? { machine, facts: factsOf(host) } : { machine, failure };
    };
    const probed = machines.filter(({ surplus }) => !surplus).map(probe);
    const entrances = entrancesAmong(cluster, identifyListed(cluster, probed, undefined));
    const via = entrances.find(({ address }) => this.servesApi(address));
    const api = via && this.#api(via.name);
    const etcdAnswers = entrances.some(({ address }) => this.memberAt(address) && this.runs(this.memberAt(address)));
    const listed = identifyListed(cluster, probed, api);
    const departed = api ? departedMachines(cluster, listed, machines, api.entries).map(probe) : [];
    return clusterStateOf(cluster, {
      nodes: [...listed, ...identifyDeparted(departed, api)],
      api,
      bundles: this.bundles,
      apiFailure: !api && entrances.length > 0 ? "connection refused" : undefined,
      etcd: etcdAnswers ? this.etcdMembers() : undefined,
    });
  }

  #api(via) {
    const nodes = [...this.nodes.values()].map((node) => ({
      ...node,
      notReady: this.isReady(node) ? undefined : "Kubelet stopped posting node status.",
    }));
    return {
      via,
      nodes,
      record: this.record,
      entries: [...this.entries.values()],
      addons: this.addons,
      notice: this.notice,
    };
  }

  etcdMembers() {
    return this.members.map((member) => {
      const healthy = this.hasQuorum && this.runs(member);
      return {
        ...member,
        healthy,
        leader: healthy && member.id === this.leader,
        fault: healthy ? member.fault : undefined,
      };
    });
  }
}

export const runsPod = (host, name) =>
  host.up && host.manifests.includes(name) && host.activeUnits.includes("containerd.service");
