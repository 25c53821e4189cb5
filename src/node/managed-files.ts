import type { HostFile } from "../host/files.ts";
import type { Cluster, Role } from "../spec/cluster.ts";
import { nodePaths, units } from "./paths.ts";
import { recordFile } from "./records.ts";
import { snapshotScript } from "./snapshots.ts";

export interface ManagedFile extends HostFile {
  /** The unit that must restart when the file changes. */
  readonly unit?: string;
}

export const kernelSettingsPath = "/etc/sysctl.d/90-keeladm.conf";
const kernelModulesPath = "/etc/modules-load.d/keeladm.conf";
const unitPath = (name: string): string => `/etc/systemd/system/${name}`;
const snapshotService = units.snapshots.replace(".timer", ".service");

/** Every path that `managedFiles` can give, for observing and for removing them. */
export const managedPaths: readonly string[] = [
  kernelSettingsPath,
  kernelModulesPath,
  nodePaths.agent,
  nodePaths.agentConfig,
  nodePaths.snapshotScript,
  ...[...Object.values(units), snapshotService].map(unitPath),
];

export const kernelModules = ["overlay", "br_netfilter"] as const;

// Without the second, a reply between two pods on one bridge would miss the Service's address translation.
const kernelSettings = `net.ipv4.ip_forward = 1
net.bridge.bridge-nf-call-iptables = 1
`;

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

// V8 sizes its heap by the machine's memory unless told otherwise.
const agentUnit = service(
  "keeladm's node agent",
  `ExecStart=node --max-semi-space-size=1 --max-old-space-size=64 ${nodePaths.agent}`,
);

function snapshotFiles({ every, keep }: Cluster["backups"]): ManagedFile[] {
  const serviceText = `[Unit]
Description=A snapshot of etcd
ConditionPathExists=${nodePaths.record}

[Service]
Type=oneshot
ExecStart=${keep === 0 ? "true" : `${nodePaths.snapshotScript} scheduled ${keep}`}
`;
  // The first comes soon, so that a host which restarts more often than the interval still takes some.
  const timerText = `[Timer]
OnActiveSec=${Math.min(every, 900)}
OnUnitActiveSec=${every}
AccuracySec=1s

[Install]
WantedBy=timers.target
`;
  return [
    { path: nodePaths.snapshotScript, content: snapshotScript, mode: 0o755 },
    { path: unitPath(snapshotService), content: serviceText, mode: 0o644 },
    { path: unitPath(units.snapshots), content: timerText, mode: 0o644, unit: units.snapshots },
  ];
}

/** The files that `apply` keeps as they are here. The balancer's configuration is not one: that is the agent's. */
export function managedFiles({ network, backups }: Cluster, role: Role, agentSource: string): ManagedFile[] {
  return [
    { path: kernelSettingsPath, content: kernelSettings, mode: 0o644 },
    { path: kernelModulesPath, content: `${kernelModules.join("\n")}\n`, mode: 0o644 },
    { path: unitPath(units.balancer), content: balancerUnit, mode: 0o644, unit: units.balancer },
    { path: unitPath(units.agent), content: agentUnit, mode: 0o644, unit: units.agent },
    { path: nodePaths.agent, content: agentSource, mode: 0o644, unit: units.agent },
    { ...recordFile("agentConfig", { cni: network.cni.name, podCIDRs: network.podCIDRs }), unit: units.agent },
    ...(role === "control-plane" ? snapshotFiles(backups) : []),
  ];
}

/** The units that run on a node that has joined, in the order in which they start. */
export function unitsOf(role: Role): string[] {
  return [
    "containerd.service",
    units.balancer,
    "kubelet.service",
    units.agent,
    ...(role === "control-plane" ? [units.snapshots] : []),
  ];
}
