// The entry point of the bundle that a node which joins by itself downloads. Its settings come from its user data.
import { followPool } from "../agent/pool/follow-pool.ts";
import { thisMachine } from "../clients/host/this-machine.ts";
import { messageOf } from "../errors.ts";
import type { Gateway } from "../kubeadm/hosted/gateway.ts";
import { decodeRecord } from "../stored.ts";

/** The build puts the node agent's bundle here. */
declare const NODE_AGENT_SOURCE: string;

const { KEELADM_POOL_NAME: pool = "", KEELADM_SERVERS: servers = "", KEELADM_GATEWAY: gateway } = process.env;
const log = (message: string): void => void process.stderr.write(`${message}\n`);

await followPool({
  host: thisMachine(),
  signal: new AbortController().signal,
  log,
  pool,
  servers: servers.split(" ").map((server) => new URL(server)),
  gateway: gateway === undefined ? undefined : decodeRecord<Gateway>(gateway, "the user data's gateway"),
  program: import.meta.filename,
  agentSource: NODE_AGENT_SOURCE,
}).catch((error: unknown) => {
  log(messageOf(error));
  process.exitCode = 1;
});
