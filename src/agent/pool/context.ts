import { readFile } from "node:fs/promises";
import type { Host } from "../../clients/host/host.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import { nodePaths } from "../../node/paths.ts";
import type { Log } from "../log.ts";

/** One run of the pool agent, which keeps on its own node the resources that `apply` keeps over SSH. */
export interface PoolRun {
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly log: Log;
  /** From the user data. */
  readonly pool: string;
  readonly servers: readonly URL[];
  readonly gateway?: Gateway | undefined;
  /** The path of this program. */
  readonly program: string;
  /** The node agent, which this program carries. */
  readonly agentSource: string;
}

export const downloadsFolder = `${nodePaths.state}/downloads`;

export const readPinnedCa = (): Promise<string> => readFile(nodePaths.pinnedCa, "utf8");
