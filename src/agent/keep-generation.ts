import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../clients/host/host.ts";
import { HttpClient, using } from "../clients/http.ts";
import { apiConnection, type Credentials } from "../clients/kube/client.ts";
import { nodesPath, summariseNode, systemPath, type ConfigMap, type Node } from "../clients/kube/objects.ts";
import { messageOf } from "../errors.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { isAuthentic, noticeIn, noticeObject } from "../node/generation.ts";
import { nodePaths } from "../node/paths.ts";
import { backendsIn } from "../resources/balancer/balancer.ts";
import { fence } from "../resources/etcd/fence.ts";
import { controlPlaneRole } from "../spec/resolve.ts";
import { adminCredentials, throughBalancer } from "./api.ts";
import { withoutRepeats, type Log } from "./log.ts";
import { readNodeRecord } from "./own-files.ts";

/** A host that was left behind usually comes back by booting, so the agent asks more often at first. */
const pauseSeconds = (round: number): number => (round < 12 ? 10 : 60);
const [askedWorkers, answerSeconds, noticeBytes] = [3, 5, 4096];

/** Fences this control plane once it learns that etcd was recovered or restored without it. Runs until `signal` ends it. */
export async function keepGeneration(host: Host, signal: AbortSignal, log: Log): Promise<void> {
  const complain = withoutRepeats(log);
  for (let round = 0; ; round++) {
    try {
      const record = await readNodeRecord();
      const witness = record?.controlPlane && (await findWitness(record.address, record.etcdGeneration));
      if (witness) {
        log(`${witness} shows that etcd was rebuilt without this control plane: it stops serving, and keeps its data`);
        await fence(host);
      }
    } catch (error) {
      complain(`cannot ask whether etcd was rebuilt: ${messageOf(error)}`);
    }
    await sleep(pauseSeconds(round) * 1000, undefined, { signal });
  }
}

/** The address of a peer or a worker that has the notice of a later generation. */
async function findWitness(own: string, generation: number): Promise<string | undefined> {
  const credentials = await adminCredentials();
  const publicKey = await readFile(kubeadmPaths.serviceAccountPublicKey, "utf8");
  const among = async (addresses: readonly string[], ask: typeof askPeer): Promise<string | undefined> => {
    const answers = await Promise.all(addresses.map((address) => ask(address, credentials).catch(() => "")));
    const isLater = answers
      .map(noticeIn)
      .map((notice) => notice !== undefined && notice.generation > generation && isAuthentic(notice, publicKey));
    return addresses[isLater.indexOf(true)];
  };
  const peers = backendsIn(await readFile(nodePaths.balancerConfig, "utf8")).filter((address) => address !== own);
  return (await among(peers, askPeer)) ?? among(await someWorkers(credentials).catch(() => []), askKubelet);
}

async function askPeer(address: string, credentials: Credentials): Promise<string> {
  const path = systemPath(`configmaps/${noticeObject.name}`);
  const { data } = await using(
    apiConnection(async () => connect(ports.api, address), credentials),
    (http) => http.json<ConfigMap>({ path, seconds: answerSeconds }),
  );
  return data?.[noticeObject.key] ?? "";
}

/** After a restore on new addresses, only the workers know both clusters. */
async function someWorkers(credentials: Credentials): Promise<string[]> {
  const query = new URLSearchParams({ labelSelector: `!${controlPlaneRole}`, limit: `${askedWorkers}` });
  const { items } = await using(throughBalancer(credentials), (http) =>
    http.json<{ items: Node[] }>({ path: `${nodesPath}?${query.toString()}`, seconds: answerSeconds }),
  );
  return items.flatMap((node) => summariseNode(node).address ?? []);
}

async function askKubelet(address: string): Promise<string> {
  // The API server's own certificate for kubelets is the one that they accept all through a rotation of the CA.
  const read = (ending: string): Promise<Buffer> => readFile(`${kubeadmPaths.pki}/apiserver-kubelet-client.${ending}`);
  const [cert, key] = [await read("crt"), await read("key")];
  // A kubelet signs its own certificate. Nothing secret is sent, and the answer is believed only by its signature.
  const tls = { cert, key, rejectUnauthorized: false };
  return using(new HttpClient("the kubelet", async () => connect(ports.kubelet, address), tls), async (http) => {
    const response = await http.open({
      path: nodePaths.generation.replace("/var/log", "/logs"),
      seconds: answerSeconds,
    });
    let text = "";
    for await (const chunk of response) if ((text += String(chunk)).length > noticeBytes) break;
    return text;
  });
}
