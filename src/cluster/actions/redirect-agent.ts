import { writeFiles } from "../../clients/host/files.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { backendAddresses } from "../../state/cluster-state.ts";
import { waitUntilClear } from "../../wait.ts";
import { targetOf, type ActionContext } from "./context.ts";

export async function redirectAgent(context: ActionContext): Promise<void> {
  const { host } = await targetOf(context);
  await writeFiles(host, [recordFile("redirect", { addresses: backendAddresses(context.situation) })]);
  await run(host, ["systemctl", "restart", units.agent]);
  const unread = async (): Promise<string | undefined> =>
    (await attempt(host, ["test", "-e", nodePaths.redirect])).status === 0
      ? `see \`journalctl -u ${units.agent}\` on the host`
      : undefined;
  await waitUntilClear(unread, {
    ...context.session.timeout,
    what: "the agent to rewrite the balancer",
  });
}
