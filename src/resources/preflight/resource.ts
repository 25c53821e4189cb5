import type { Resource } from "../../engine/resource.ts";
import { untestedVersionWarnings } from "../../kubeadm/versions.ts";
import { mustJoin } from "../../state/cluster-state.ts";
import { describeProblem } from "../../state/problem.ts";
import { cloneProblems } from "../machine/identity.ts";
import { runtimeWarnings } from "../software/runtime-problems.ts";
import { clockProblems, preflight } from "./preflight.ts";

/** SSH and the agent run the same checks on a host. */
export const preflightChecks: Resource = {
  name: "machine",
  diff: (state) => ({
    problems: [...cloneProblems(state), ...preflight(state)],
    warnings: [
      ...untestedVersionWarnings(state.cluster.kubernetes.version),
      ...runtimeWarnings(state),
      // Once every node has joined, a wrong clock stops nothing.
      ...(state.listed.some(mustJoin) ? [] : clockProblems(state).map(describeProblem)),
    ],
  }),
};
