import type { HostFile } from "../../clients/host/files.ts";
import { nodePaths, unitPath } from "../../node/paths.ts";
import guardText from "./block-metadata.sh";

/** No kubelet starts, and so no pod, before the rule is there. The agent puts it back after a flush. */
export const metadataGuardFiles: readonly HostFile[] = [
  { path: nodePaths.metadataGuard, content: guardText, mode: 0o755 },
  {
    path: unitPath("kubelet.service.d/keeladm-metadata-guard.conf"),
    content: `[Service]\nExecStartPre=${nodePaths.metadataGuard}\n`,
    mode: 0o644,
  },
];
