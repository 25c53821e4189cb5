import { readFile } from "node:fs/promises";
import { writeFiles } from "../../clients/host/files.ts";
import { asObstacle, using, type HttpClient } from "../../clients/http.ts";
import { httpClientFor } from "../../clients/kube/access-client.ts";
import { KubeClient } from "../../clients/kube/client.ts";
import { KeeladmError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import { poolObjectName, poolPath } from "../../resources/self-join/pool-document.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { readPinnedCa, type PoolRun } from "./context.ts";
import { fetchDocument } from "./fetch.ts";
import { joinWith } from "./workflow.ts";

/** Safe to run again after any failure. The node's record, which kubeadm's success writes, says that it is done. */
export async function joinCluster(run: PoolRun): Promise<void> {
  const { host, signal, pool } = run;
  const [token, ca] = [(await readFile(nodePaths.bootstrapToken, "utf8")).trim(), await readPinnedCa()];
  const document = await using(await firstThatAnswers(run, ca, token), async (http) => {
    const api = new KubeClient(http, { seconds: 10, signal });
    const { data } = await api.send<{ data: { key: string } }>({ path: poolPath(`secrets/${poolObjectName(pool)}`) });
    await writeFiles(host, [{ path: nodePaths.poolKey, content: data.key }]);
    return fetchDocument(run, api);
  });
  if (document) await joinWith(run, document, token);
}

async function firstThatAnswers({ servers, gateway }: PoolRun, ca: string, token: string): Promise<HttpClient> {
  let obstacle: string | undefined;
  for (const server of servers) {
    const http = httpClientFor({
      server: gateway ? new URL(`https://${joinHostPort(gateway.host, gateway.port)}`) : server,
      tlsServerName: gateway?.serverName,
      ca,
      insecure: false,
      credentials: async () => ({ token }),
    });
    obstacle = await http.text({ path: "/readyz" }).then(() => undefined, asObstacle);
    if (obstacle === undefined) return http;
    http.close();
  }
  throw new KeeladmError(`no API server is ready: ${obstacle}`);
}
