// The node's side of `node/call.ts`.
import { connect } from "node:net";
import { writeFiles } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { lines, run } from "../clients/host/run.ts";
import { HttpClient, using } from "../clients/http.ts";
import { apiServerName, type Credentials } from "../clients/kube/client.ts";
import { nodePath, type Node } from "../clients/kube/objects.ts";
import type { Gateway } from "../kubeadm/hosted/gateway.ts";
import { ports } from "../kubeadm/paths.ts";
import { callAnnotation, callIn, type Call } from "../node/call.ts";
import { noticeIn } from "../node/generation.ts";
import { nodePaths } from "../node/paths.ts";
import { recordFile } from "../node/records.ts";
import { isPlainAddress } from "../spec/cidr.ts";
import { encodeRecord } from "../stored.ts";
import type { Log } from "./log.ts";
import { readOrEmpty } from "./own-files.ts";

/** Anyone may connect, so a round asks only so many, and each time others. */
const askedCallers = 16;

/** The other ends of the connections in a listing of `ss`. */
export function callersIn(listing: string): string[] {
  const peers = lines(listing).map((line) => line.trim().split(/\s+/).at(-1) ?? "");
  const addresses = peers.map((peer) => peer.replace(/^\[(::ffff:(?=\d+\.))?|\]?:\d+$/g, ""));
  return [...new Set(addresses.filter(isPlainAddress))];
}

interface Caller {
  readonly address: string;
  readonly port?: number;
  readonly serverName?: string;
}

/** What the API server at `address` has for this node. Any other server fails the handshake. */
export async function callFrom(
  { address, port = ports.api, serverName = apiServerName }: Caller,
  { name, credentials }: { readonly name: string; readonly credentials: Credentials },
  knownGeneration: number,
): Promise<Call | undefined> {
  const node = await using(
    new HttpClient("the API server", async () => connect(port, address), { ...credentials, servername: serverName }),
    (http) => http.json<Node>({ path: nodePath(name), seconds: 3 }),
  ).catch(() => undefined);
  const call = callIn(node?.metadata.annotations?.[callAnnotation], knownGeneration);
  // One with no addresses leads to a gateway, and so counts only where it was read through one.
  return call?.addresses.length === 0 && serverName === apiServerName ? undefined : call;
}

/** For a node that has lost the API. If a restored control plane is calling it, it leaves the note that `apply` would. */
export async function answerCall(
  host: Host,
  self: Parameters<typeof callFrom>[1],
  gateway: Gateway | undefined,
  log: Log,
): Promise<void> {
  const callers = callersIn(await run(host, ["ss", "-Htn", "state", "established", `sport = :${ports.kubelet}`]));
  const chosen = callers.map((address) => ({ address, lot: Math.random() })).sort((a, b) => a.lot - b.lot);
  const known = noticeIn(await readOrEmpty(nodePaths.generation))?.generation ?? 0;
  // A hosted control plane has no way to the node, so the node asks its gateway unbidden.
  const asked = [...chosen.slice(0, askedCallers), ...(gateway ? [{ ...gateway, address: gateway.host }] : [])];
  const calls = await Promise.all(asked.map((caller) => callFrom(caller, self, known)));
  const call = calls.find(Boolean);
  if (!call) return;
  const { addresses, ...notice } = call;
  const redirect = addresses.length > 0 || !gateway ? { addresses } : { addresses: [gateway.host], gateway };
  log(`the cluster was restored, and its control planes are now at ${redirect.addresses.join(", ")}`);
  await writeFiles(host, [
    { path: nodePaths.generation, content: encodeRecord(notice) },
    recordFile("redirect", redirect),
  ]);
}
