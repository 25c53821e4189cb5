import type { HostFile } from "../../clients/host/files.ts";
import { shell } from "../../clients/host/shell.ts";
import { nodePaths, unitPath, units } from "../../node/paths.ts";
import guardText from "./clone-guard.sh";

const guard = shell(guardText, { node_record: nodePaths.record, identity_record: nodePaths.identity });

const dropIn = `[Service]\nExecStartPre=${nodePaths.cloneGuard}\n`;

/** For the two units that hold the node's client certificate. */
export const cloneGuardFiles: readonly HostFile[] = [
  { path: nodePaths.cloneGuard, content: guard, mode: 0o755 },
  ...["kubelet.service", units.agent].map((unit) => ({
    path: unitPath(`${unit}.d/keeladm-clone-guard.conf`),
    content: dropIn,
    mode: 0o644,
  })),
];
