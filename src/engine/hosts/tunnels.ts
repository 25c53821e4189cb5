import { EtcdClient } from "../../clients/etcd/client.ts";
import { readFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import type { HttpClient } from "../../clients/http.ts";
import { apiConnection, KubeClient } from "../../clients/kube/client.ts";
import { credentialsIn } from "../../clients/kube/kubeconfig.ts";
import { kubeadmPaths, ports } from "../../kubeadm/paths.ts";
import { units } from "../../node/paths.ts";
import type { ObservedNode } from "../../state/observed.ts";
import type { Timeout } from "../../wait.ts";

interface Tunnel {
  readonly http: HttpClient;
  readonly etcd: EtcdClient;
}

const etcdFiles = ["ca.crt", "healthcheck-client.crt", "healthcheck-client.key"].map(
  (name) => `${kubeadmPaths.pki}/etcd/${name}`,
);

/** The API and etcd, reached through a control plane's SSH connection with its own credentials, which stay in memory. */
export class Tunnels {
  readonly #hostOf: (node: ObservedNode) => Promise<Host>;
  readonly #timeout: Timeout;
  readonly #open = new Map<string, Promise<Tunnel>>();
  readonly #clients: HttpClient[] = [];

  constructor(hostOf: (node: ObservedNode) => Promise<Host>, timeout: Timeout) {
    this.#hostOf = hostOf;
    this.#timeout = timeout;
  }

  /** `retrySeconds` is how many seconds a request waits for an API server that is away. */
  async api(node: ObservedNode, retrySeconds: number): Promise<KubeClient> {
    return new KubeClient((await this.#tunnel(node)).http, { seconds: retrySeconds, signal: this.#timeout.signal });
  }

  async etcd(node: ObservedNode): Promise<EtcdClient> {
    return (await this.#tunnel(node)).etcd;
  }

  close(): void {
    for (const http of this.#clients) http.close();
  }

  #tunnel(node: ObservedNode): Promise<Tunnel> {
    // Through the balancer, the way stays open while this control plane's own API server restarts.
    const port = node.facts?.activeUnits.includes(units.balancer) ? ports.balancer : ports.api;
    // Renewed credentials and rotated CAs are read anew.
    const key = JSON.stringify([
      node.machine.address,
      node.machine.ssh,
      port,
      node.facts?.certificates.filter(({ name }) => ["admin.conf", "etcd-ca"].includes(name)),
    ]);
    const tunnel =
      this.#open.get(key) ??
      this.#connect(node, port).catch((error: unknown) => {
        this.#open.delete(key);
        throw error;
      });
    this.#open.set(key, tunnel);
    return tunnel;
  }

  async #connect(node: ObservedNode, port: number): Promise<Tunnel> {
    const files = await readFiles(await this.#hostOf(node), [kubeadmPaths.adminConfig, ...etcdFiles]);
    const [adminConfig = "", ca = "", cert = "", etcdKey = ""] = files.map(({ content }) => content);
    const dial = async (address: string, to: number) => dialFrom(await this.#hostOf(node), address, to);
    const http = apiConnection(
      () => dial("127.0.0.1", port),
      credentialsIn(adminConfig, `${kubeadmPaths.adminConfig} on ${node.name}`),
    );
    this.#clients.push(http);
    // Four seconds at the default timeout, and longer where the file says that its hosts are slow.
    const statusSeconds = Math.max(4, Math.round(this.#timeout.seconds / 45));
    return { http, etcd: new EtcdClient(dial, { ca, cert, key: etcdKey }, statusSeconds) };
  }
}
