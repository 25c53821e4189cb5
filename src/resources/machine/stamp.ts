import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { RefusedError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile, type Identity } from "../../node/records.ts";
import { decodeRecord } from "../../stored.ts";
import claimText from "./claim.sh";

const claimScript = shell(claimText, {
  state_dir: nodePaths.state,
  identity_record: nodePaths.identity,
  generation_record: nodePaths.generation,
});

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
