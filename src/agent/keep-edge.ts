import { readFile, stat, utimes } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { writeFiles } from "../clients/host/files.ts";
import type { Host } from "../clients/host/host.ts";
import { hasStatus, using } from "../clients/http.ts";
import { httpClientFor } from "../clients/kube/access-client.ts";
import { apiServerName, KubeClient } from "../clients/kube/client.ts";
import { messageOf } from "../errors.ts";
import { ports } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import type { EdgeLink } from "../node/records.ts";
import { backendsIn } from "../resources/balancer/balancer.ts";
import {
  accessBy,
  endpointsOf,
  requestToken,
  slicePath,
  tokenRenewalSeconds,
} from "../resources/exposure/edge-token.ts";
import { joinHostPort } from "../spec/addresses.ts";
import { withoutRepeats, type Log } from "./log.ts";
import { readRecord } from "./own-files.ts";

const checkSeconds = 2;
/** How soon a slice that someone else changed is put right. */
const rewriteSeconds = 30;

/**
 * Keeps the edge cluster's EndpointSlice to the API servers that are ready, since a gateway may not check them itself.
 * Every control plane does so, which needs no leader: they write the same. One that is cut off sees no ready server, its
 * own included, and writes nothing.
 */
export async function keepEdge(host: Host, signal: AbortSignal, log: Log): Promise<void> {
  const complain = withoutRepeats(log);
  for (let last = { addresses: "", at: 0 }; ;) {
    await sleep(checkSeconds * 1000, undefined, { signal });
    try {
      const link = await readRecord<EdgeLink>(nodePaths.edgeLink);
      if (!link) continue;
      const ready = await readyServers();
      const addresses = ready.join(", ");
      if (!addresses || (addresses === last.addresses && performance.now() < last.at + rewriteSeconds * 1000)) continue;
      await tellEdge(host, link, ready, signal);
      complain(`the edge cluster now routes to ${addresses}`);
      last = { addresses, at: performance.now() };
    } catch (error) {
      complain(`cannot update the edge cluster: ${messageOf(error)}`);
    }
  }
}

async function readyServers(): Promise<string[]> {
  const ca = await readFile(nodePaths.ca, "utf8");
  const isReady = (address: string): Promise<boolean> => {
    const server = new URL(`https://${joinHostPort(address, ports.api)}`);
    const http = httpClientFor({
      server,
      tlsServerName: apiServerName,
      ca,
      insecure: false,
      credentials: async () => ({}),
    });
    return using(http, () => http.text({ path: "/readyz", seconds: 3 })).then(Boolean, () => false);
  };
  const addresses = backendsIn(await readFile(nodePaths.balancerConfig, "utf8"));
  const answers = await Promise.all(addresses.map(isReady));
  return addresses.filter((_, index) => answers[index]);
}

async function tellEdge(host: Host, link: EdgeLink, addresses: readonly string[], signal: AbortSignal): Promise<void> {
  const path = nodePaths.edgeToken;
  await using(httpClientFor(accessBy(link, await readFile(path, "utf8"))), async (http) => {
    const client = new KubeClient(http, { seconds: 0, signal });
    await client.patch(slicePath(link), { endpoints: endpointsOf(addresses) }).catch(async (error: unknown) => {
      // The edge cluster's key may have been rotated. `apply` replaces a token that looks this old.
      if (hasStatus(error, 401)) await utimes(path, 0, 0);
      throw error;
    });
    if (Date.now() > (await stat(path)).mtimeMs + tokenRenewalSeconds * 1000)
      await writeFiles(host, [{ path, content: await requestToken(client, link) }]);
  });
}
