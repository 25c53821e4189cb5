import { join } from "node:path";
import { sentDirectly } from "../../artifacts/delivery/courier.ts";
import { proxyEnvironment } from "../../artifacts/proxy.ts";
import { ownArchitecture, sourceOf, type Source } from "../../artifacts/source.ts";
import { upstream } from "../../artifacts/upstream.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { thisMachine } from "../../clients/host/this-machine.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { hostOf } from "../../clients/url.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Driver } from "../../engine/driver.ts";
import type { ProgressEvent } from "../../engine/events.ts";
import { gatherFacts, identify, type Facts } from "../../node/facts.ts";
import { hostProbes } from "../../resources/probes.ts";
import type { PoolDocument } from "../../resources/self-join/pool-document.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { defaultCluster } from "../../spec/load.ts";
import { clusterStateOf, type ClusterState } from "../../state/cluster-state.ts";
import { identifyListed } from "../../state/identify.ts";
import { downloadsFolder, readPinnedCa, type PoolRun } from "./context.ts";

/** The engine's way to the one node that the agent runs on. `api` is missing until that has joined. */
export function driverInPlace(run: PoolRun, document: PoolDocument, api: KubeClient | undefined): Driver {
  const { host, signal, log } = run;
  const cluster = clusterOf(document);
  let facts: Facts | undefined;
  const read = async (): Promise<Facts> => (facts = await gatherFacts(host, hostProbes, facts));
  const emit = (event: ProgressEvent): void => {
    if ("text" in event) log(event.text);
    else if (event.type === "action-started") log(`${event.action.kind}: ${event.action.reason}`);
  };
  const outOfReach = (): Promise<never> => Promise.reject(new Error("an agent reaches nothing but its own node"));
  const context: ChangeContext = {
    signal,
    emit,
    timeout: { seconds: document.timeouts.component, signal },
    kubeadm: { verbose: false, onLine: log },
    hostOf: async () => sentDirectly(host),
    machines: { start: outOfReach, delete: outOfReach, retire: outOfReach, deleteAll: outOfReach },
    controlPlane: {
      api: async () => api ?? outOfReach(),
      etcd: outOfReach,
      apiFailure: outOfReach,
      readKeys: outOfReach,
      issueCertificate: outOfReach,
      withLocalPort: outOfReach,
    },
    supply: {
      source: ({ containerd }) => downloadedSource(run, document, containerd),
      osPackages: async () => undefined,
      verified: outOfReach,
      environment: async () => proxyEnvironment(document.proxy),
    },
  };
  return {
    signal,
    emit,
    concurrency: 1,
    identify: () => identify(host),
    observe: async () => stateOf(await read(), cluster, document, run),
    // `apply` holds the cluster's lock while it rolls a change out, and systemd runs one pool agent at a time.
    requireLock: () => {},
    context: () => context,
  };
}

/** The cluster file, as far as it concerns this node. */
function clusterOf({
  clusterName: name,
  version,
  pool,
  network,
  metallb,
  enforcePolicies,
  blockMetadata,
  os,
  timeouts,
  registries,
  files,
}: PoolDocument): Cluster {
  const plain = defaultCluster(version);
  const placed = files.map(({ path, restart }) => ({ path, restart }));
  return {
    ...plain,
    name,
    os,
    timeouts,
    network: {
      ...plain.network,
      podCIDRs: network.podCIDRs,
      serviceCIDRs: [],
      enforcePolicies,
      blockMetadata,
      loadBalancer: metallb && { addresses: [], values: {} },
      cni: { ...plain.network.cni, ...network.cni },
    },
    artifacts: { ...plain.artifacts, registries: registries.map(({ host }) => ({ host })) },
    pools: plain.pools.map((defaults) => ({ ...defaults, ...pool, role: "worker", selfJoin: {}, files: placed })),
  };
}

/** What a node cannot observe of the control planes, its document and its user data tell it. */
async function stateOf(
  facts: Facts,
  cluster: Cluster,
  document: PoolDocument,
  { servers, gateway }: PoolRun,
): Promise<ClusterState> {
  const machine = { address: "this node", ssh: {}, pool: document.pool.name, state: "running" } as const;
  const nodes = identifyListed(cluster, [{ machine, facts }], undefined);
  const first = servers.map(hostOf);
  return {
    ...clusterStateOf(cluster, { nodes, api: undefined, apiFailure: undefined, etcd: undefined }),
    uid: document.clusterUid,
    unfounded: false,
    configuration: document.configuration,
    // Its agent has followed the control planes since.
    backends: facts.backends.length > 0 ? facts.backends : first,
    gateway: facts.backends.length > 0 ? facts.gateway : gateway,
    exposure: document.exposure,
    authority: await readPinnedCa(),
  };
}

async function downloadedSource(
  { host, signal, log }: PoolRun,
  document: PoolDocument,
  containerd: string | undefined,
): Promise<Source> {
  const { version, mirror, proxy, packagedImages } = document;
  const registries = document.registries.map(({ ca: pem, ...access }, index) => ({
    ...access,
    ca: pem === undefined ? undefined : { pem, path: join(downloadsFolder, `${index}.crt`) },
  }));
  await writeFiles(
    host,
    registries.flatMap(({ ca }) => (ca ? [{ path: ca.path, content: ca.pem }] : [])),
  );
  const downloader = {
    machine: thisMachine({ signal, env: proxyEnvironment(proxy) }),
    home: downloadsFolder,
    report: log,
    signal,
  };
  const origin = upstream(
    downloader,
    { version, architecture: ownArchitecture, mirror, containerd },
    { registries, refresh: false },
  );
  return sourceOf({ ...origin, packagedImages });
}
