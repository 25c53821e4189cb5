import { sha256, type HostFile } from "../../clients/host/files.ts";
import type { HostNetworks } from "../../node/networks.ts";
import { nodePaths, unitPath, units } from "../../node/paths.ts";
import { recordFile, type AgentConfig } from "../../node/records.ts";
import type { Cluster, Cni, Keepalived, Role } from "../../spec/cluster.ts";
import { timerFiles, timerPaths } from "../backups/timer.ts";
import { virtualIpFile } from "../balancer/virtual-ip.ts";
import { metadataGuardFiles } from "../network/metadata-guard.ts";
import {
  formatKernelSettings,
  kernelModules,
  kernelSettings,
  kernelSettingsPath,
  lastKernelSettingsPath,
} from "../os/kernel.ts";
import { swapFiles, swapPaths } from "../os/swap.ts";
import { cloneGuardFiles } from "./clone-guard.ts";

export interface ManagedFile extends HostFile {
  /** The unit that must restart when the file changes. */
  readonly unit?: string;
}

/** What of the cluster file they depend on. A worker needs only the network. */
export interface NodeSettings extends Partial<Pick<Cluster, "api" | "backups">> {
  readonly network: { readonly cni: Pick<Cni, "name">; readonly podCIDRs: readonly string[] };
}

const kernelModulesPath = "/etc/modules-load.d/keeladm.conf";

/** Every path that `managedFiles` can give, for observing and for removing them. */
export const managedPaths: readonly string[] = [
  kernelSettingsPath,
  lastKernelSettingsPath,
  kernelModulesPath,
  ...swapPaths,
  ...[...cloneGuardFiles, ...metadataGuardFiles].map(({ path }) => path),
  nodePaths.virtualIpConfig,
  nodePaths.agent,
  nodePaths.agentConfig,
  ...timerPaths,
  ...Object.values(units).map(unitPath),
];

const service = (description: string, body: string): string => `[Unit]
Description=${description}
After=network.target
StartLimitIntervalSec=0

[Service]
${body}
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`;

// A unit of its own, so that a HAProxy which the server runs for other purposes is left alone.
const balancerUnit = service(
  "The Kubernetes API on 127.0.0.1",
  `Type=notify
ExecStart=haproxy -Ws -f ${nodePaths.balancerConfig}
ExecReload=haproxy -c -q -f ${nodePaths.balancerConfig}
ExecReload=kill -USR2 $MAINPID
KillMode=mixed
SuccessExitStatus=143
DynamicUser=yes
LimitNOFILE=16384`,
);

// Left alone, V8 and malloc take memory by the machine's size, and the optimizing compiler takes 7 MiB more. The limit is
// for a control plane that follows every pod of a large cluster.
const agentUnit = service(
  "keeladm's node agent",
  `Environment=PATH=${nodePaths.nodeRuntime}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
Environment=MALLOC_ARENA_MAX=1
ExecStart=env node --max-semi-space-size=1 --max-old-space-size=1024 --optimize-for-size --no-opt ${nodePaths.agent}`,
);

const virtualIpUnit = service(
  "The Kubernetes API's virtual IP",
  `RuntimeDirectory=keeladm-virtual-ip
ExecStart=keepalived --dont-fork --log-console --no-syslog --vrrp --use-file ${nodePaths.virtualIpConfig} --pid %t/keeladm-virtual-ip/main.pid --vrrp_pid %t/keeladm-virtual-ip/vrrp.pid`,
);

/** The bundles that nodes run. */
export interface Programs {
  readonly agentSource: string;
  /** Only for control planes. */
  readonly backupsSource?: string | undefined;
}

/** What of a node its files depend on. */
export interface NodeTraits extends Pick<HostNetworks, "networks" | "advertisedLink"> {
  readonly role: Role;
  readonly turnsSwapOff: boolean;
  readonly blocksMetadata: boolean;
  readonly agent: AgentConfig;
}

const keepalivedOn = ({ api }: NodeSettings, role: Role): Keepalived | undefined =>
  role === "control-plane" ? api?.loadBalancer?.keepalived : undefined;

/** The files that `apply` keeps as they are here. The balancer's configuration is not one: that is the agent's. */
export function managedFiles(cluster: NodeSettings, node: NodeTraits, programs: Programs): ManagedFile[] {
  const { agentSource, backupsSource = "" } = programs;
  const { network, backups } = cluster;
  const keepalived = keepalivedOn(cluster, node.role);
  const kernel = formatKernelSettings(kernelSettings(network.podCIDRs, node.advertisedLink));
  return [
    ...[kernelSettingsPath, lastKernelSettingsPath].map((path) => ({ path, content: kernel, mode: 0o644 })),
    { path: kernelModulesPath, content: `${kernelModules.join("\n")}\n`, mode: 0o644 },
    { path: unitPath(units.balancer), content: balancerUnit, mode: 0o644, unit: units.balancer },
    { path: unitPath(units.agent), content: agentUnit, mode: 0o644, unit: units.agent },
    { path: nodePaths.agent, content: agentSource, mode: 0o644, unit: units.agent },
    { ...recordFile("agentConfig", node.agent), unit: units.agent },
    ...cloneGuardFiles,
    ...(node.blocksMetadata ? metadataGuardFiles : []),
    ...(node.turnsSwapOff ? swapFiles : []),
    ...(node.role === "control-plane" && backups ? timerFiles(backups, backupsSource) : []),
    ...(keepalived
      ? [
          { path: unitPath(units.virtualIp), content: virtualIpUnit, mode: 0o644, unit: units.virtualIp },
          { ...virtualIpFile(keepalived, node.networks), unit: units.virtualIp },
        ]
      : []),
  ];
}

export interface ManagedChanges {
  readonly stale: readonly ManagedFile[];
  readonly unwanted: readonly string[];
}

export function changesTo(
  wanted: readonly ManagedFile[],
  hashes: Readonly<Record<string, string>>,
  hashOf: (content: string) => string = sha256,
): ManagedChanges {
  return {
    stale: wanted.filter(({ path, content }) => hashes[path] !== hashOf(content)),
    unwanted: managedPaths.filter((path) => path in hashes && !wanted.some((file) => file.path === path)),
  };
}

/** The units that run on a node that has joined, in the order in which they start. */
export function unitsOf(cluster: NodeSettings, role: Role): string[] {
  return [
    "containerd.service",
    units.balancer,
    "kubelet.service",
    units.agent,
    ...(role === "control-plane" ? [units.snapshots] : []),
    ...(keepalivedOn(cluster, role) ? [units.virtualIp] : []),
  ];
}
