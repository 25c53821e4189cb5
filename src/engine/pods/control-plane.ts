import type { Duplex } from "node:stream";
import { EtcdClient, type EtcdMember } from "../../clients/etcd/client.ts";
import { withLocalPort } from "../../clients/host/tunnel.ts";
import { hasStatus, HttpError, type HttpClient } from "../../clients/http.ts";
import { certificatesIn } from "../../clients/kube/certificates.ts";
import { apiConnection, KubeClient, type Credentials } from "../../clients/kube/client.ts";
import { connect, type Connection } from "../../clients/kube/connect.ts";
import { newKey } from "../../clients/kube/key-pairs.ts";
import { dialPod } from "../../clients/kube/port-forward.ts";
import { failingAs, KeeladmError, messageOf } from "../../errors.ts";
import type { PackagedImages } from "../../kubeadm/images.ts";
import { kubeadmPaths, ports } from "../../kubeadm/paths.ts";
import { memoized } from "../../memoized.ts";
import type { CertificateRequest } from "../../node/client-certificate.ts";
import type { Hosted } from "../../spec/cluster.ts";
import { resolvePath } from "../../spec/references.ts";
import { readHosting, type Hosting } from "../../state/hosted/hosting.ts";
import { permissionProblems } from "../../state/hosted/permissions.ts";
import { pathIn, placeOf, podAt, type Place } from "../../state/hosted/place.ts";
import { listHostedPods, type HostedPod } from "../../state/hosted/pods.ts";
import { readStore, type KeyFiles } from "../../state/hosted/store.ts";
import { stopFor } from "../../state/problem.ts";
import { readApi } from "../../state/read-api.ts";
import type {
  ControlPlane,
  ControlPlaneClient,
  HostingCluster,
  ObservedControlPlane,
  ReachedApi,
} from "../control-plane.ts";
import { isHostsFault, type HostAccess } from "../host-access.ts";
import { LeaseLock } from "./lease-lock.ts";

/** What a run signs in with stays in its memory, and outlasts the longest run. */
const operator = { user: "keeladm", groups: ["system:masters"], seconds: 7 * 86_400 };

/**
 * A control plane that is pods in another cluster. They are reached through that cluster's API server, as hosts are through
 * SSH, so nothing here depends on the gateway or on DNS.
 */
export class PodControlPlane implements ControlPlane {
  readonly lock: LeaseLock;
  readonly #session: HostAccess;
  readonly #place: Place;
  readonly #packagedImages: () => Promise<PackagedImages | undefined>;
  readonly #connection: () => Promise<Connection>;
  readonly #open: { close(): void }[] = [];
  /** As they were last read. */
  #keys: KeyFiles | undefined;
  #dialled = 0;

  /** `packagedImages` gives those of a new cluster. */
  constructor(session: HostAccess, hosted: Hosted, packagedImages: () => Promise<PackagedImages | undefined>) {
    this.#session = session;
    this.#place = placeOf(session.cluster);
    this.#packagedImages = packagedImages;
    // With no signal, so that a run which is interrupted can still give its lock back.
    this.#connection = memoized<void, Promise<Connection>>(async () => {
      const kubeconfig = resolvePath(hosted.kubeconfig, session.cluster.directory);
      return this.#kept(await connect({ kubeconfig, context: hosted.context }));
    });
    this.lock = new LeaseLock(session, async () => (await this.#connection()).client, this.#place);
  }

  async observeHosting(): Promise<Hosting> {
    const { api } = await this.#hosting();
    const hosting = await readHosting(api, this.#place).catch(async (error: unknown) => {
      const via = this.#session.cluster.api.expose?.via;
      if (hasStatus(error, 403) && via) stopFor(await permissionProblems(api, this.#place, via, false));
      return failingAs("cannot read the hosting cluster")(error);
    });
    this.#keys = hosting.store?.keys;
    return hosting.store ? hosting : { ...hosting, packagedImages: await this.#packagedImages() };
  }

  async observe(): Promise<ObservedControlPlane> {
    const hosting = await this.observeHosting();
    if (!hosting.store) return { hosting, api: undefined, apiFailure: undefined, etcd: undefined };
    const [api, etcd] = await Promise.all([this.#readApi(hosting.pods), this.#readEtcd(hosting.pods)]);
    return { hosting, ...api, etcd };
  }

  client(): ControlPlaneClient {
    return {
      hosting: () => this.#hosting(),
      api: () => this.#api(this.#session.timeout.seconds / 3),
      etcd: () => this.#etcd(),
      apiFailure: async () => (await this.#readApi(await this.#pods("api"))).apiFailure,
      readKeys: async (paths, optional = []) => {
        const { keys } = await readStore((await this.#hosting()).api, this.#place);
        return [...paths, ...optional].flatMap((path) => {
          const content = keys[path.slice(kubeadmPaths.pki.length + 1)];
          if (content === undefined && paths.includes(path)) throw new KeeladmError(`the cluster's keys lack ${path}`);
          return content === undefined ? [] : { path, content };
        });
      },
      issueCertificate: (request) => this.#issue("ca", request),
      withLocalPort: (work) => withLocalPort(() => this.#dialAny("api", ports.api), work),
    };
  }

  async reach(_node: unknown, retrySeconds: number): Promise<ReachedApi> {
    return { api: await this.#api(retrySeconds), issueCertificate: (request) => this.#issue("ca", request) };
  }

  close(): void {
    for (const each of this.#open) each.close();
  }

  #kept<T extends { close(): void }>(opened: T): T {
    this.#open.push(opened);
    return opened;
  }

  async #hosting(): Promise<HostingCluster> {
    const [{ http }, place] = [await this.#connection(), this.#place];
    return {
      place,
      api: new KubeClient(http, { seconds: 10, signal: this.#session.signal }),
      dial: (pod, port) => dialPod(http, pathIn(place, "Pod", pod), port),
      releaseLock: () => this.lock.release(),
      log: (pod, container, { lines, previous = false }) =>
        http.text({
          path: `${pathIn(place, "Pod", pod)}/log?container=${container}&tailLines=${lines}&previous=${previous}`,
          seconds: 60,
        }),
    };
  }

  async #pods(part: "api" | "etcd"): Promise<HostedPod[]> {
    return listHostedPods((await this.#hosting()).api, this.#place, part);
  }

  /** A pod on a node that has just died still counts as Ready, so each call starts with another. */
  async #dialAny(part: "api" | "etcd", port: number): Promise<Duplex> {
    const running = (await this.#pods(part)).filter(({ runs }) => runs);
    const ready = running.filter(({ notReady }) => notReady === undefined);
    const candidates = ready.length > 0 ? ready : running;
    const pod = candidates[this.#dialled++ % candidates.length];
    if (!pod) throw new HttpError("none of its pods runs");
    return (await this.#hosting()).dial(pod.name, port);
  }

  async #issue(authority: string, { user, groups, seconds }: CertificateRequest): Promise<Credentials> {
    const { [`${authority}.crt`]: ca, [`${authority}.key`]: key = "" } = this.#keys ?? {};
    if (ca === undefined) throw new KeeladmError(`the cluster ${this.#place.cluster} does not exist yet`);
    const { issue } = await import("../../clients/kube/authority.ts");
    const issuer = { certificate: certificatesIn(ca)[0] ?? "", key };
    const pair = await issue({ commonName: user, groups }, newKey("ECDSA-P256"), { now: Date.now(), seconds }, issuer);
    return { ca, cert: pair.certificate, key: pair.key };
  }

  // Both by the CA's text, so that one which has been rotated gets a new client.
  readonly #apiConnection = memoized(async (_ca: string | undefined): Promise<HttpClient> =>
    this.#kept(apiConnection(() => this.#dialAny("api", ports.api), await this.#issue("ca", operator))),
  );

  readonly #etcdClient = memoized(async (_ca: string | undefined): Promise<EtcdClient> => {
    const dial = async (address: string, port: number): Promise<Duplex> =>
      address === "localhost" ? this.#dialAny("etcd", port) : (await this.#hosting()).dial(podAt(address), port);
    return new EtcdClient(dial, await this.#issue("etcd/ca", operator), 5);
  });

  async #api(retrySeconds: number): Promise<KubeClient> {
    const http = await this.#apiConnection(this.#keys?.["ca.crt"]);
    return new KubeClient(http, { seconds: retrySeconds, signal: this.#session.signal });
  }

  #etcd(): Promise<EtcdClient> {
    return this.#etcdClient(this.#keys?.["etcd/ca.crt"]);
  }

  async #readApi(pods: readonly HostedPod[]): Promise<Pick<ObservedControlPlane, "api" | "apiFailure">> {
    const servers = pods.filter(({ part }) => part === "api");
    if (!servers.some(({ notReady }) => notReady === undefined))
      return {
        api: undefined,
        apiFailure: servers[0] ? `${servers[0].name}: ${servers[0].notReady}` : "it has no pod",
      };
    try {
      // A kept connection may be to a pod that has just been replaced.
      return { api: { ...(await readApi(await this.#api(1), this.#session.cluster)), via: "" }, apiFailure: undefined };
    } catch (error) {
      if (!isHostsFault(error)) throw error;
      return { api: undefined, apiFailure: messageOf(error) };
    }
  }

  async #readEtcd(pods: readonly HostedPod[]): Promise<EtcdMember[] | undefined> {
    for (let left = pods.filter(({ part, runs }) => part === "etcd" && runs).length; left > 0; left--) {
      const members = await (await this.#etcd()).members().catch((error: unknown) => {
        if (!isHostsFault(error)) throw error;
      });
      if (members) return members;
    }
    return undefined;
  }
}
