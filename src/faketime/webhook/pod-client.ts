import { readFile } from "node:fs/promises";
import { connect } from "node:net";
import { HttpClient } from "../../clients/http.ts";
import { apiServerName, KubeClient } from "../../clients/kube/client.ts";

const read = (name: string): Promise<string> =>
  readFile(`/var/run/secrets/kubernetes.io/serviceaccount/${name}`, "utf8");

/** Signs in as the pod. kube/connect.ts can too, but its kubeconfig reader would take the bundle past a ConfigMap's 1 MiB. */
export function podClient({
  KUBERNETES_SERVICE_HOST: host,
  KUBERNETES_SERVICE_PORT: port,
}: NodeJS.ProcessEnv): KubeClient {
  const http = new HttpClient(
    "the API server",
    async () => connect({ host, port: Number(port), noDelay: true }),
    async () => ({ ca: await read("ca.crt"), servername: `${apiServerName}.default.svc` }),
    // The kubelet replaces the token before it expires.
    { pathPrefix: "", headers: async () => ({ authorization: `Bearer ${(await read("token")).trim()}` }) },
  );
  // The API server gives the webhook ten seconds to answer.
  return new KubeClient(http, { seconds: 3, throttledSeconds: 3, signal: new AbortController().signal });
}
