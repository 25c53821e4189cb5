// The node's side of `node/call.ts`.
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { writeFiles } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { lines, run } from "../clients/host/run.ts";
import { using } from "../clients/http.ts";
import { apiConnection, type Credentials } from "../clients/kube/client.ts";
import { nodePath, type Node } from "../clients/kube/objects.ts";
import { unlessMissing } from "../errors.ts";
import { ports } from "../kubeadm/paths.ts";
import { callAnnotation, callIn, type Call } from "../node/call.ts";
import { noticeIn } from "../node/generation.ts";
import { nodePaths } from "../node/paths.ts";
import { recordFile } from "../node/records.ts";
import { isPlainAddress } from "../spec/cidr.ts";
import { encodeRecord } from "../stored.ts";
import type { Log } from "./log.ts";

/** Anyone may connect, so a round asks only so many, and each time others. */
const askedCallers = 16;

/** The other ends of the connections in a listing of `ss`. */
export function callersIn(listing: string): string[] {
  const peers = lines(listing).map((line) => line.trim().split(/\s+/).at(-1) ?? "");
  const addresses = peers.map((peer) => peer.replace(/^\[(::ffff:(?=\d+\.))?|\]?:\d+$/g, ""));
  return [...new Set(addresses.filter(isPlainAddress))];
}

/** What the API server at `address` has for this node. Any other server fails the handshake. */
export async function callFrom(
  { address, port = ports.api }: { readonly address: string; readonly port?: number },
  { name, credentials }: { readonly name: string; readonly credentials: Credentials },
  knownGeneration: number,
): Promise<Call | undefined> {
  const node = await using(
    apiConnection(async () => connect(port, address), credentials),
    (http) => http.json<Node>({ path: nodePath(name), seconds: 3 }),
  ).catch(() => undefined);
  return callIn(node?.metadata.annotations?.[callAnnotation], knownGeneration);
}

/** For a node that has lost the API. If a restored control plane is calling it, it leaves the note that `apply` would. */
export async function answerCall(host: Host, self: Parameters<typeof callFrom>[1], log: Log): Promise<void> {
  const callers = callersIn(await run(host, ["ss", "-Htn", "state", "established", `sport = :${ports.kubelet}`]));
  const chosen = callers.map((address) => ({ address, lot: Math.random() })).sort((a, b) => a.lot - b.lot);
  const known = noticeIn((await unlessMissing(readFile(nodePaths.generation, "utf8"))) ?? "")?.generation ?? 0;
  const calls = await Promise.all(chosen.slice(0, askedCallers).map((caller) => callFrom(caller, self, known)));
  const call = calls.find(Boolean);
  if (!call) return;
  const { addresses, ...notice } = call;
  log(`the cluster was restored, and its control planes are now at ${addresses.join(", ")}`);
  await writeFiles(host, [
    { path: nodePaths.generation, content: encodeRecord(notice) },
    recordFile("redirect", { addresses }),
  ]);
}
