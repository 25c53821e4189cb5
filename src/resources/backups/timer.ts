import type { HostFile } from "../../clients/host/files.ts";
import { nodePaths, unitPath, units } from "../../node/paths.ts";
import type { Backups } from "../../spec/cluster.ts";
import { backupPaths, snapshotService } from "./paths.ts";
import { tickOf } from "./schedule.ts";

// A small space for new objects has V8 collect often, which is what frees the buffers that a backup passes through.
const launcher = `#!/bin/sh
export PATH=${nodePaths.nodeRuntime}/bin:$PATH MALLOC_ARENA_MAX=1
exec node --max-semi-space-size=1 ${backupPaths.program} "$@"
`;

export const timerPaths: readonly string[] = [backupPaths.program, nodePaths.snapshotScript, unitPath(snapshotService)];

/** The program that takes snapshots and sends backups, and the timer that runs it. `unit` restarts when its file changes. */
export function timerFiles({ every, keep }: Backups, program: string): (HostFile & { readonly unit?: string })[] {
  // A host that is fenced or reset stops its timer, and with that a backup which is under way.
  const service = `[Unit]
Description=Snapshots and backups of etcd
ConditionPathExists=${nodePaths.record}
PartOf=${units.snapshots}
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart=${keep === 0 ? "true" : `${nodePaths.snapshotScript} scheduled ${keep} ${every}`}
TimeoutStartSec=6h
`;
  const timer = `[Timer]
OnActiveSec=${tickOf(every)}
OnUnitActiveSec=${tickOf(every)}
AccuracySec=1s

[Install]
WantedBy=timers.target
`;
  return [
    { path: backupPaths.program, content: program, mode: 0o644 },
    { path: nodePaths.snapshotScript, content: launcher, mode: 0o755 },
    { path: unitPath(snapshotService), content: service, mode: 0o644 },
    { path: unitPath(units.snapshots), content: timer, mode: 0o644, unit: units.snapshots },
  ];
}
