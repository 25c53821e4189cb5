import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { RefusedError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile, type Identity } from "../../node/records.ts";
import { decodeRecord } from "../../stored.ts";

// A link, unlike a rename, fails where the name is taken. A notice on a free host is of an earlier cluster.
const claimScript = `
umask 077
mkdir -p -m 755 ${nodePaths.state}
draft=$(mktemp ${nodePaths.state}/.identity.XXXXXX)
trap 'rm -f "$draft"' EXIT
printf %s "$1" >"$draft" && sync "$draft"
if ln "$draft" ${nodePaths.identity} 2>/dev/null; then rm -f ${nodePaths.generation}; else cat ${nodePaths.identity}; fi`;

/** Of two clusters that claim a host at once, one gets it. The locks do not see to that, since workers have none. */
export async function stamp(host: Host, identity: Identity): Promise<void> {
  const file = recordFile("identity", identity);
  const found = await run(host, script(claimScript, file.content));
  if (found === "" || found === file.content) return;
  const { clusterName, clusterUid } = decodeRecord<Identity>(found, `${nodePaths.identity} on ${host.label}`);
  if (clusterUid !== identity.clusterUid)
    throw new RefusedError(`another run has just taken it for the cluster ${clusterName} (UID ${clusterUid})`, {
      hint: "Check that no two files list this host.",
    });
  await writeFiles(host, [file]);
}
