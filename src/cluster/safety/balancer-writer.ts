import type { KnownNode } from "../../state/cluster-state.ts";

export type BalancerNeed = "seed" | "redirect" | "nothing";

/**
 * Rule 6: `apply` writes a balancer's configuration only before the node has joined. After that it is the agent's
 * alone, and `apply` at most tells an agent that has lost every control plane where they are now.
 */
export function balancerNeed({ facts, state }: KnownNode, backends: readonly string[]): BalancerNeed {
  const known = facts?.backends ?? [];
  if (backends.length === 0 || known.some((address) => backends.includes(address))) return "nothing";
  return state === "member" && known.length > 0 ? "redirect" : "seed";
}
