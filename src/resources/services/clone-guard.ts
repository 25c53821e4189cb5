import type { HostFile } from "../../clients/host/files.ts";
import { nodePaths, unitPath, units } from "../../node/paths.ts";

// A clone has all that is on the node's disk, and only its address can tell it apart. At boot that may come late.
const guard = `#!/bin/bash
# Keeps a clone of this node from signing in as the node.
[[ -e ${nodePaths.record} ]] || exit 0
field() { grep -oP -m1 "^  \\"$1\\": \\"\\K[^\\"]+" "$2"; }
address=$(field address ${nodePaths.record})
until [[ -n $(ip -o address show to "$address") ]]; do
  ((told++)) || echo "this host has the disk of the node $(field nodeName ${nodePaths.identity}), but not its address $address; a clone must be reinstalled" >&2
  ((SECONDS < 60)) || exit 1
  sleep 1
done
`;

const dropIn = `[Service]\nExecStartPre=${nodePaths.cloneGuard}\n`;

/** For the two units that hold the node's login. */
export const cloneGuardFiles: readonly HostFile[] = [
  { path: nodePaths.cloneGuard, content: guard, mode: 0o755 },
  ...["kubelet.service", units.agent].map((unit) => ({
    path: unitPath(`${unit}.d/keeladm-clone-guard.conf`),
    content: dropIn,
    mode: 0o644,
  })),
];
