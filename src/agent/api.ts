// How the agent reaches the API server, and as whom.
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { using, type HttpClient } from "../clients/http.ts";
import { nodeNameIn } from "../clients/kube/certificates.ts";
import { apiConnection, KubeClient, type Credentials } from "../clients/kube/client.ts";
import { credentialsIn } from "../clients/kube/kubeconfig.ts";
import { KeeladmError, messageOf, unlessMissing } from "../errors.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";
import { withoutRepeats, type Log } from "./log.ts";

const throughPort = (port: number, credentials: Credentials): HttpClient =>
  apiConnection(async () => connect({ host: "127.0.0.1", port, noDelay: true }), credentials);

export const throughBalancer = (credentials: Credentials): HttpClient => throughPort(ports.balancer, credentials);

/** Who the agent is to the API server. `undefined` until the node has joined. */
export async function ownClientCertificate(): Promise<{ name: string; credentials: Credentials } | undefined> {
  // Read anew each time, because the kubelet replaces its certificate before that expires.
  const pem = await unlessMissing(readFile(kubeadmPaths.kubeletCertificate, "utf8"));
  if (!pem) return undefined;
  return {
    name: nodeNameIn(pem) ?? "",
    credentials: { ca: await readFile(nodePaths.ca, "utf8"), cert: pem, key: pem },
  };
}

/** On a control plane. */
export const adminCredentials = async (): Promise<Credentials> =>
  credentialsIn(await readFile(kubeadmPaths.adminConfig, "utf8"), kubeadmPaths.adminConfig);

/** Runs `work` on connections of its own, which close when it ends or `signal` does. */
export type ApiAccess = <T>(work: (api: KubeClient) => Promise<T>, signal: AbortSignal) => Promise<T>;

export const accessWith =
  (credentials: () => Promise<Credentials>, port: number = ports.balancer): ApiAccess =>
  async (work, signal) =>
    using(throughPort(port, await credentials()), async (http) => {
      const close = (): void => http.close();
      signal.throwIfAborted();
      signal.addEventListener("abort", close);
      return work(new KubeClient(http, { seconds: 0, signal })).finally(() =>
        signal.removeEventListener("abort", close),
      );
    });

export const asAdministrator: ApiAccess = accessWith(adminCredentials);

export const asNode: ApiAccess = accessWith(async () => {
  const certificate = await ownClientCertificate();
  if (!certificate) throw new KeeladmError("the kubelet has no client certificate");
  return certificate.credentials;
});

const pauseMs = { first: 100, most: 2000 };

/** Starts `work` again whenever it ends, until `signal` does. */
export async function persistently(work: () => Promise<unknown>, signal: AbortSignal, log: Log): Promise<void> {
  const complain = withoutRepeats(log);
  for (let pause = pauseMs.first; !signal.aborted;) {
    const started = performance.now();
    await work().catch((error: unknown) => signal.aborted || complain(messageOf(error)));
    pause = performance.now() - started > 10 * pauseMs.most ? pauseMs.first : Math.min(2 * pause, pauseMs.most);
    // The spread keeps all nodes from coming back to an API server at once.
    await sleep(pause * (0.5 + Math.random()), undefined, { signal }).catch(() => {});
  }
}
