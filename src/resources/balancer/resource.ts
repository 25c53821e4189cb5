import { writeFiles } from "../../clients/host/files.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import { recordFile } from "../../node/records.ts";
import type { KnownNode } from "../../state/cluster-state.ts";
import { waitUntilClear } from "../../wait.ts";
import { backendsIn } from "./balancer.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** The API servers that its balancer knows. */
    readonly backends: readonly string[];
  }
}

export const balancerProbe: Probe = {
  commands: { balancer: printFile(nodePaths.balancerConfig) },
  parse: (text) => ({ backends: backendsIn(text("balancer")) }),
};

/**
 * Rule 6: `apply` writes a balancer's configuration only before the node has joined. After that it is the agent's
 * alone, and `apply` at most gives the new API addresses to an agent that has lost every control plane.
 */
export function balancerNeed(
  { facts, membership }: KnownNode,
  backends: readonly string[],
): "seed" | "redirect" | "nothing" {
  const known = facts?.backends ?? [];
  if (backends.length === 0 || known.some((address) => backends.includes(address))) return "nothing";
  return membership === "member" && known.length > 0 ? "redirect" : "seed";
}

const redirectAgent = onHost<readonly string[]>("redirect-agent", async (host, addresses, { timeout }) => {
  await writeFiles(host, [recordFile("redirect", { addresses })]);
  await run(host, ["systemctl", "restart", units.agent]);
  const unread = async (): Promise<string | undefined> =>
    (await attempt(host, ["test", "-e", nodePaths.redirect])).status === 0
      ? `see \`journalctl -u ${units.agent}\` on the host`
      : undefined;
  await waitUntilClear(unread, { ...timeout, what: "the agent to rewrite the balancer" });
});

export const balancers: Resource = {
  name: "balancer",
  diff: ({ listed, backends }) => ({
    changes: listed
      .filter((node) => balancerNeed(node, backends) === "redirect")
      .map((node) =>
        redirectAgent(node, backends, {
          reason: "its balancer knows none of today's control planes",
          values: [{ path: "backends", from: node.facts?.backends.join(), to: backends.join() }],
        }),
      ),
  }),
};
