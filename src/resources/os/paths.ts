import { nodePaths } from "../../node/paths.ts";

/** Outlives the clearing of a node that is to join again. */
const folder = `${nodePaths.state}/os`;

/** What keeladm keeps about a host's operating system. */
export const osPaths = {
  folder,
  firewall: `${folder}/firewall.json`,
  /** The addresses of the cluster's Nodes, as the agent last saw them. */
  peers: `${folder}/peers.json`,
  // These hold what was there before, to go back to.
  oldKernelSettings: `${folder}/sysctl.conf`,
  oldSwap: `${folder}/swap`,
  wasEnforcing: `${folder}/enforcing`,
} as const;
