import { readFile } from "node:fs/promises";
import { writeFiles } from "../../clients/host/files.ts";
import { asObstacle, using, type HttpClient } from "../../clients/http.ts";
import { httpClientFor } from "../../clients/kube/access-client.ts";
import { KubeClient } from "../../clients/kube/client.ts";
import { KeeladmError } from "../../errors.ts";
import { nodeLocalEndpoint } from "../../kubeadm/paths.ts";
import { poolLabel } from "../../node/agent-report.ts";
import { gatherFacts, holdsKubernetes, type Facts } from "../../node/facts.ts";
import { pendingRecordPath } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { runHooks } from "../../resources/files/hooks.ts";
import { joinArguments, joinFiles, runToJoin } from "../../resources/membership/join.ts";
import { clearNode } from "../../resources/membership/reset.ts";
import { selinuxProblems } from "../../resources/os/selinux.ts";
import { provideImages } from "../../resources/runtime/images.ts";
import {
  encodePoolDocument,
  poolObjectName,
  poolPath,
  type PoolDocument,
} from "../../resources/self-join/pool-document.ts";
import { prepareHost } from "../../resources/services/prepare.ts";
import { encodeRecord } from "../../stored.ts";
import { addressesOf, imageNeedsOf, kubeadmOptions, readPinnedCa, type PoolRun } from "./context.ts";
import { fetchDocument } from "./fetch.ts";
import { configureOwnOs, installOwnSoftware, placeOwnFiles, preparationOf, updateAgents } from "./set-up.ts";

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
  if (!document) return;

  const name = await stamp(run, await gatherFacts(host), document);
  await installOwnSoftware(run, await gatherFacts(host), document);
  const facts = await gatherFacts(host);
  const [address, secondAddress] = addressesOf(facts, document);
  if (address === undefined)
    throw new KeeladmError(`it has no address on ${document.pool.nodeInterface ?? "a default route"}`);
  await placeOwnFiles(run, facts, document);
  await configureOwnOs(run, facts, document);
  await prepareHost(host, facts, {
    ...preparationOf(run, facts, document),
    seed: { ca, backends: run.servers.map(({ hostname }) => hostname.replace(/^\[|\]$/g, "")) },
    async beforeStart() {
      const hooks = document.hooks.map((hook) => ({ name: hook.name, content: Buffer.from(hook.base64, "base64") }));
      await runHooks(host, hooks, { cluster: document.clusterName, pool, node: name, address });
      await provideImages(host, imageNeedsOf(run, document));
    },
  });
  await updateAgents(run, await gatherFacts(host), document);

  const { version, configuration, revision } = document;
  const { kubelet, taints, labels } = document.pool;
  const pairs = Object.entries({ ...labels, [poolLabel]: pool }).map((pair) => pair.join("="));
  const extraArgs = {
    ...kubelet.extraArgs,
    "node-labels": [kubelet.extraArgs["node-labels"] ?? [], pairs].flat().join(","),
  };
  const registration = {
    ...({ name, role: "worker", address, secondAddress, taints } as const),
    kubelet: { ...kubelet, extraArgs },
    localHost: facts.localHost,
    lacksResolved: !facts.runsResolved,
    patchesFolder: nodePaths.patches,
    timeoutSeconds: document.timeouts.component,
  };
  await writeFiles(host, [
    { path: nodePaths.poolDocument, content: encodePoolDocument(document) },
    { path: nodePaths.poolProgress, content: encodeRecord({ applied: revision }) },
    {
      ...recordFile("record", { address, kubelet: { version, ...kubelet }, etcdGeneration: 0 }),
      path: pendingRecordPath,
    },
    ...joinFiles(version, registration, {
      endpoint: configuration.controlPlaneEndpoint ?? nodeLocalEndpoint,
      ca,
      token,
    }),
  ]);
  await runToJoin(host, joinArguments, kubeadmOptions(run), signal);
}

async function firstThatAnswers({ servers }: PoolRun, ca: string, token: string): Promise<HttpClient> {
  let obstacle: string | undefined;
  for (const server of servers) {
    const http = httpClientFor({
      server,
      tlsServerName: undefined,
      ca,
      insecure: false,
      proof: async () => ({ token }),
    });
    obstacle = await http.text({ path: "/readyz" }).then(() => undefined, asObstacle);
    if (obstacle === undefined) return http;
    http.close();
  }
  throw new KeeladmError(`no API server is ready: ${obstacle}`);
}

/** Returns the node's name, which stays even if the host name changes. What a failed join has left is cleared. */
async function stamp({ host }: PoolRun, facts: Facts, { clusterName, clusterUid, os }: PoolDocument): Promise<string> {
  const { identity, hostName } = facts;
  if (identity ? identity.clusterUid !== clusterUid : holdsKubernetes(facts))
    throw new KeeladmError(
      "this machine belongs to another cluster; its image must be made from one that never joined any",
    );
  const [problem] = selinuxProblems(facts.selinuxEnforcing, os);
  if (problem) throw new KeeladmError(problem);
  const nodeName = identity?.nodeName ?? hostName.toLowerCase();
  await writeFiles(host, [recordFile("identity", { clusterName, clusterUid, nodeName, role: "worker" })]);
  if (holdsKubernetes(facts)) await clearNode(host);
  return nodeName;
}
