import { writeFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { nodePaths, units } from "../../node/paths.ts";
import pluginText from "./policy-plugin.sh";

export const policyPlugin = "keeladm-policy";

const content = shell(pluginText, { sandboxes_dir: nodePaths.sandboxes, agent_unit: units.agent });

/** The link comes first, so that a reset finds the plugin in whichever folder it is. */
export async function installPolicyPlugin(host: Host, folder: string): Promise<void> {
  const path = `${folder}/${policyPlugin}`;
  await run(host, ["ln", "-sfn", "--", path, nodePaths.cniPluginLink]);
  await writeFiles(host, [{ path, content, mode: 0o755 }]);
}
