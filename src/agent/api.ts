// How the agent reaches the API server, and as whom.
import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { using, type HttpClient } from "../clients/http.ts";
import { nodeNameIn } from "../clients/kube/certificates.ts";
import { apiConnection, KubeClient, type Credentials } from "../clients/kube/client.ts";
import { credentialsIn } from "../clients/kube/kubeconfig.ts";
import { KeeladmError, unlessMissing } from "../errors.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { nodePaths } from "../node/paths.ts";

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
