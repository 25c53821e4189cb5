// The cluster file that `up` writes for its flags.
import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { guestImage } from "../../artifacts/guest-image.ts";
import { ownArchitecture } from "../../artifacts/source.ts";
import { reachesUpstream } from "../../artifacts/upstream.ts";
import { thisMachine } from "../../clients/host/this-machine.ts";
import { UsageError } from "../../errors.ts";
import { keeladmHome } from "../../home.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { findAccelerator } from "../../providers/local/guest.ts";
import { LocalHosts } from "../../providers/local/local-hosts.ts";
import { requireLocalHostTools } from "../../providers/local/requirements.ts";
import { localGateway } from "../../resources/hosted/local/gateway.ts";
import { localStorageClass } from "../../resources/hosted/local/volumes.ts";
import type { Artifacts, Cluster } from "../../spec/cluster.ts";
import { ClusterFileError, withoutPositions } from "../../spec/file-error.ts";
import { loadCluster, parseCluster } from "../../spec/load.ts";
import { hostedOf } from "../../spec/resolve.ts";
import { defaultKubernetesVersion } from "../../spec/values.ts";
import { hostingNameOf, loadLocalCluster, localFileOf } from "./clusters.ts";

/** What `keeladm up` takes. What is left out stays as it is in a cluster that exists. */
export interface LocalClusterRequest {
  readonly name: string;
  readonly controlPlanes?: number | undefined;
  /** The name of the local cluster in which its control plane runs as pods. */
  readonly hostedOn?: string | undefined;
  readonly workers?: number | undefined;
  readonly kubernetesVersion?: string | undefined;
  readonly vm?: boolean | undefined;
  readonly routeOut?: boolean | undefined;
  readonly from?: Artifacts["from"] | undefined;
  readonly mirror?: string | undefined;
  readonly imageRepository?: string | undefined;
  readonly signal: AbortSignal;
}

/** The file that `up` applies, and a function that stores it for `--name` to find. */
export async function draftLocalCluster(
  request: LocalClusterRequest,
  report: (text: string) => void,
): Promise<{ cluster: Cluster; save: () => void }> {
  const path = localFileOf(request.name);
  const existing = existsSync(path) ? await loadCluster(path) : undefined;
  if (!existing && (await new LocalHosts(keeladmHome(), request.name, request.signal).list()).length > 0) {
    throw new UsageError(`the local cluster ${request.name} was made from a file of its own`, {
      hint: "Use `keeladm apply` with that file, or choose another --name.",
    });
  }
  const [control, worker] = existing?.pools.map(({ local }) => local) ?? [];
  const routeOut = request.routeOut ?? worker?.routeOut ?? false;
  const vm = request.vm ?? worker?.vm ?? false;
  const hosting = await hostingFor(request, existing, routeOut);
  if (existing && vm !== worker?.vm) {
    throw new UsageError(
      `the hosts of ${request.name} are ${vm ? "containers" : "virtual machines"}, and that cannot change`,
      {
        hint: `Choose another --name, or first remove it with \`keeladm down --name ${request.name}\`.`,
      },
    );
  }
  const pools = [
    {
      name: "control",
      role: "control-plane",
      ...(hosting
        ? {
            hosted: { ...hosting.hosted, replicas: request.controlPlanes ?? existing?.pools[0]?.hosted?.replicas ?? 1 },
          }
        : { local: { count: request.controlPlanes ?? control?.count ?? 1, routeOut, vm } }),
    },
    { name: "worker", role: "worker", local: { count: request.workers ?? worker?.count ?? 1, routeOut, vm } },
  ];
  const version = request.kubernetesVersion ?? existing?.kubernetes.version ?? defaultKubernetesVersion;
  const artifacts = await artifactsFor(request, version, (existing ?? hosting?.cluster)?.artifacts);
  // Once set, they stay: a probe that a busy machine fails must not restart the control plane at every other run.
  const isSlow = existing ? "leader-elect-lease-duration" in existing.kubernetes.scheduler.extraArgs : undefined;
  const slow = vm && (isSlow ?? (await emulatesGuests(request.signal, report))) ? emulatedSettings : undefined;
  const text = toYaml({
    apiVersion: "keeladm/v1",
    kind: "Cluster",
    metadata: { name: request.name },
    spec: {
      kubernetes: { version, ...slow?.kubernetes },
      pools,
      api: hosting?.api,
      artifacts,
      timeouts: slow?.timeouts,
    },
  });
  let saved = false;
  const save = (): void => {
    if (saved) return;
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileAtomic.sync(path, text);
    saved = true;
  };
  try {
    return { cluster: parseCluster(text, { file: path }), save };
  } catch (error) {
    throw error instanceof ClusterFileError ? withoutPositions(error) : error;
  }
}

/** What the file of a hosted cluster says of the one that hosts it. */
async function hostingFor(
  { name, hostedOn, signal }: LocalClusterRequest,
  existing: Cluster | undefined,
  routeOut: boolean,
): Promise<{ cluster: Cluster; hosted: object; api: object } | undefined> {
  const before = existing && hostingNameOf(existing);
  const on = hostedOn ?? before;
  if (existing && on !== before)
    throw new UsageError(
      `the control plane of ${name} runs ${before ? `in ${before}` : "on hosts of its own"}, and \`up\` cannot move it`,
      {
        hint: "Choose another --name.",
      },
    );
  if (on === undefined) return undefined;
  const cluster = await loadLocalCluster(on);
  if (hostedOf(cluster))
    throw new UsageError(`${on} is hosted itself, and so has no control plane that could serve as a gateway`);
  if (routeOut && !cluster.pools.some(({ local }) => local?.routeOut))
    throw new UsageError(
      `with --route-out, the hosts reach ${on} through this machine, so ${on} needs --route-out too`,
    );
  const gateway = (await new LocalHosts(keeladmHome(), on, signal).list()).find((host) => host.name === "control-1");
  if (!gateway?.running)
    throw new UsageError(`${on} does not run`, { hint: `Start it with \`keeladm up --name ${on}\`.` });
  return {
    cluster,
    hosted: { kubeconfig: `../${on}/kubeconfig`, storageClass: localStorageClass },
    api: {
      endpoint: `${gateway.address}:${localGateway.port}`,
      expose: { via: "gateway-api", gateway: localGateway.reference, hosts: [`${name}.${on}.internal`] },
    },
  };
}

// With the usual ten seconds to renew a lease, these two lose it whenever the API server is busy. Starting again then
// keeps it busy.
const patientLeader = {
  extraArgs: {
    "leader-elect-lease-duration": "60s",
    "leader-elect-renew-deadline": "50s",
    "leader-elect-retry-period": "10s",
  },
};

// With the usual two seconds for etcd to answer, its liveness probe fails, and the kubelet kills it.
const patientApiServer = { extraArgs: { "etcd-healthcheck-timeout": "12s", "etcd-readycheck-timeout": "12s" } };

/** What a file needs for emulated guests, which are some twenty times slower than their machine. */
export const emulatedSettings = {
  timeouts: { component: "15m", drain: "15m" },
  kubernetes: { apiServer: patientApiServer, controllerManager: patientLeader, scheduler: patientLeader },
};

async function emulatesGuests(signal: AbortSignal, report: (text: string) => void): Promise<boolean> {
  await requireLocalHostTools({ vm: true });
  const builder = { machine: thisMachine({ signal }), home: keeladmHome(), report };
  return (await findAccelerator(builder.machine, async () => (await guestImage(builder)).kernel)) === "tcg";
}

async function artifactsFor(
  request: LocalClusterRequest,
  version: string,
  existing: Artifacts | undefined,
): Promise<Partial<Artifacts>> {
  const {
    mirror = existing?.mirror,
    imageRepository = existing?.imageRepository,
    from = existing?.from,
    signal,
  } = request;
  if (existing && from !== existing.from)
    throw new UsageError(`the cluster ${request.name} was made from ${existing.from}, and that cannot change`);
  const reachable = (): Promise<boolean> =>
    reachesUpstream(thisMachine({ signal }), { version, architecture: ownArchitecture, mirror });
  return { from: from ?? ((await reachable()) ? "upstream" : "packages"), mirror, imageRepository };
}
