import { isDeepStrictEqual } from "node:util";
import { writeFiles } from "../../clients/host/files.ts";
import { attempt, run } from "../../clients/host/run.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import { recordFile, type Redirect } from "../../node/records.ts";
import type { ClusterState, KnownNode } from "../../state/cluster-state.ts";
import { waitUntilClear } from "../../wait.ts";
import { backendsIn, gatewayIn } from "./balancer.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** The API servers that its balancer knows. */
    readonly backends: readonly string[];
    /** Set if those are a gateway's addresses. */
    readonly gateway?: Gateway | undefined;
  }
}

export const balancerProbe: Probe = {
  commands: { balancer: printFile(nodePaths.balancerConfig) },
  parse: (text) => ({ backends: backendsIn(text("balancer")), gateway: gatewayIn(text("balancer")) }),
};

/**
 * Rule 6: `apply` writes a balancer's configuration only before the node has joined. After that it is the agent's
 * alone, and `apply` at most gives the new API addresses to an agent that has lost every control plane.
 */
export function balancerNeed(
  { facts, membership }: KnownNode,
  { backends, gateway }: Pick<ClusterState, "backends" | "gateway">,
): "seed" | "redirect" | "nothing" {
  const known = facts?.backends ?? [];
  const isServed =
    (gateway ?? facts?.gateway)
      ? isDeepStrictEqual(gateway, facts?.gateway)
      : known.some((address) => backends.includes(address));
  if (backends.length === 0 || isServed) return "nothing";
  return membership === "member" && known.length > 0 ? "redirect" : "seed";
}

const redirectAgent = onHost<Redirect>("redirect-agent", async (host, redirect, { timeout }) => {
  await writeFiles(host, [recordFile("redirect", redirect)]);
  await run(host, ["systemctl", "restart", units.agent]);
  const unread = async (): Promise<string | undefined> =>
    (await attempt(host, ["test", "-e", nodePaths.redirect])).status === 0
      ? `see \`journalctl -u ${units.agent}\` on the host`
      : undefined;
  await waitUntilClear(unread, { ...timeout, what: "the agent to rewrite the balancer" });
});

export const balancers: Resource = {
  name: "balancer",
  diff: ({ listed, backends, gateway }) => ({
    changes: listed
      .filter((node) => balancerNeed(node, { backends, gateway }) === "redirect")
      .map((node) =>
        redirectAgent(
          node,
          { addresses: backends, gateway },
          {
            reason: "its balancer knows none of today's control planes",
            values: [{ path: "backends", from: node.facts?.backends.join(), to: backends.join() }],
          },
        ),
      ),
  }),
};
