// What can happen to a cluster and its file, for seeded histories.

import fc from "fast-check";
import { expect } from "vitest";
import { kubeadmPaths, manifestPath } from "../../src/kubeadm/paths.ts";
import { plan } from "./runs.ts";
import { addressOf, loseFile, names, noKubernetes, now } from "./world.ts";

// For a longer search: MODEL_RUNS=5000 MODEL_SEED=2 npx vitest run --project unit test/cluster/histories
export const settings = { numRuns: Number(process.env.MODEL_RUNS ?? 60), seed: Number(process.env.MODEL_SEED ?? 1) };

const change = (host, facts) => host.foreign || Object.assign(host, facts);
const dropManifest = (pod) => (host) => change(host, { manifests: host.manifests.filter((name) => name !== pod) });

export const podWith = (...flags) => JSON.stringify({ spec: { containers: [{ command: ["program", ...flags] }] } });
export const drift = (host, path, content, baseline) =>
  change(host, {
    driftedFiles: [...host.driftedFiles.filter((file) => file.path !== path), { path, content, baseline }],
  });
export const mishaps = {
  "is reinstalled": (_, world, name) => world.wipe(name),
  "is reset by hand": (host) => change(host, { ...noKubernetes(), record: host.record }),
  "loses its etcd data": (host) => change(host, { hasEtcdData: false }),
  ...Object.fromEntries(
    ["kubelet.conf", "admin.conf", "pki/ca.crt", "pki/sa.key", "pki/etcd/server.key"].map((name) => [
      `loses ${name}`,
      (host) => host.foreign || loseFile(host, `/etc/kubernetes/${name}`),
    ]),
  ),
  "loses etcd's manifest": dropManifest("etcd"),
  "loses its API server's manifest": dropManifest("kube-apiserver"),
  "stops its services": (host) => change(host, { activeUnits: [] }),
  "has expired certificates": (host) =>
    change(host, { certificates: host.certificates.map((old) => ({ ...old, expiresAt: now - 1 })) }),
  "has its Node deleted": (_, world, name) => world.nodes.delete(name),
  "has its kubelet replaced by an older one": (host) =>
    host.record && change(host, { versions: { ...host.versions, kubelet: "1.32.0" } }),
  "has a flag added to its API server": (host) =>
    host.record?.controlPlane && drift(host, manifestPath("kube-apiserver"), podWith("--v=9"), podWith()),
  "has its kubelet's configuration edited": (host) =>
    host.record && drift(host, kubeadmPaths.kubeletConfig, "maxPods: 5", "maxPods: 110"),
  "has no baseline": (host) => host.record && drift(host, kubeadmPaths.kubeletConfig, "maxPods: 110", ""),
  dies: (host) => (host.up = false),
  "goes to another cluster": (_, world, name) => world.giveAway(name),
  "goes to a cluster of the same name": (_, world, name) =>
    world.record && world.giveAway(name, { clusterName: "prod", clusterUid: "other" }),
  "goes to plain kubeadm": (_, world, name) => world.giveAway(name, null),
};

const roleOf = (name) => (name.startsWith("cp") ? "controlPlanes" : "workers");
export const edits = {
  add: ({ file }, name) => (file[roleOf(name)] = [...new Set([...file[roleOf(name)], name])]),
  remove: (world, name) => world.file.controlPlanes.join() === name || world.unlist(name),
  "API flag": ({ file }, name) => (file.kubernetes.apiServer = { extraArgs: { "audit-log-path": `/${name}` } }),
  "etcd flag": ({ file }, name) => (file.kubernetes.etcd = { extraArgs: { "log-outputs": `/${name}` } }),
  "kubelet flag": ({ file }, name) => (file.workerPool = { kubelet: { extraArgs: { "provider-id": name } } }),
  marks: ({ file }, name) => (file.workerPool = { labels: { [name]: "yes" }, taints: [`${name}:NoSchedule`] }),
  version: ({ file }) => (file.kubernetes.version = "1.34.3"),
};

// Two faults matter most where they meet, so the first control planes are the likelier.
export const anyHost = fc.constantFrom(...names("cp", 5), ...names("worker", 4), ...names("cp", 3));
export const anyOf = (table, maxLength) =>
  fc.array(fc.tuple(fc.constantFrom(...Object.keys(table)), anyHost), { maxLength });
export const anySize = fc.tuple(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 0, max: 4 }));
// A repair takes a few steps, and the creation of nine nodes about a hundred.
export const anyKillPoint = fc.noBias(fc.oneof(fc.nat(15), fc.nat(100)));

export function edit(world, chosen) {
  for (const [kind, name] of chosen) edits[kind](world, name);
}

/** Once no host in the file has this cluster's stamp, nothing tells it from a file for its namesake. */
export function describesAnotherCluster({ file, hosts }) {
  const listed = [...file.controlPlanes, ...file.workers].map((name) => hosts.get(addressOf(name)));
  const stamps = listed.flatMap((host) => (host?.up && host.identity?.clusterName === "prod" ? [host.identity] : []));
  return stamps.length > 0 && stamps.every(({ clusterUid }) => clusterUid === "other");
}

export function expectToMatchFile(world) {
  const { controlPlanes, workers, kubernetes } = world.file;
  const listed = new Set([...controlPlanes, ...workers]);
  expect(new Set(world.voters.map(({ address }) => address))).toEqual(new Set(controlPlanes.map(addressOf)));
  expect(new Set(world.entries.keys())).toEqual(listed);
  expect(new Set(world.nodes.keys())).toEqual(listed);
  for (const node of world.nodes.values())
    expect(node).toMatchObject({ version: kubernetes.version, unschedulable: false });
  for (const host of world.listedHosts)
    expect(host).toMatchObject({ driftedFiles: [], versions: { kubelet: kubernetes.version } });
  expect(plan(world, { prune: true }).outline).toEqual([]);
}
