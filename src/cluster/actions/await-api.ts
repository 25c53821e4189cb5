import { observe } from "../../engine/observe.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { explainCrashes, readCrashes } from "../../node/failure-causes.ts";
import { waitUntilClear } from "../../wait.ts";
import { keyHolder, type ActionContext } from "./context.ts";

export async function awaitApi({ session, situation }: ActionContext): Promise<void> {
  const obstacle = async (): Promise<string | undefined> => {
    const { api, apiFailure = "no control plane serves it" } = await observe(session);
    return api ? undefined : apiFailure;
  };
  try {
    await waitUntilClear(obstacle, { ...session.timeout, what: "the API", intervalMs: 1000 });
  } catch (error) {
    const holder = keyHolder(situation);
    const causes = explainCrashes(await readCrashes(await session.host(holder)));
    throw new KeeladmError(
      [messageOf(error), ...(causes.length > 0 ? [`on ${holder.name}:`] : []), ...causes].join("\n"),
      { cause: error },
    );
  }
}
