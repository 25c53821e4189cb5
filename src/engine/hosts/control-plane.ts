import type { EtcdMember } from "../../clients/etcd/client.ts";
import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { readFiles } from "../../clients/host/files.ts";
import type { Host } from "../../clients/host/host.ts";
import { dialFrom, withLocalPort } from "../../clients/host/tunnel.ts";
import { messageOf } from "../../errors.ts";
import { ports } from "../../kubeadm/paths.ts";
import { issueCertificate } from "../../node/client-certificate.ts";
import { readExisting } from "../../node/named-files.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { keyHolder, type ClusterState } from "../../state/cluster-state.ts";
import { membershipOf, newestGeneration, type Membership } from "../../state/membership.ts";
import { isControlPlane, type Observed, type ObservedNode } from "../../state/observed.ts";
import { readApi } from "../../state/read-api.ts";
import type {
  ClusterLock,
  ControlPlane,
  ControlPlaneClient,
  ObservedControlPlane,
  ReachedApi,
} from "../control-plane.ts";
import { isHostsFault, type HostAccess } from "../host-access.ts";
import { MajorityLock } from "./locks.ts";
import { Tunnels } from "./tunnels.ts";

/** Control planes that are hosts. The API, etcd and the keys are reached through SSH to one of them. */
export class HostControlPlane implements ControlPlane {
  readonly lock: ClusterLock;
  readonly #session: HostAccess;
  readonly #tunnels: Tunnels;

  constructor(session: HostAccess) {
    this.#session = session;
    this.#tunnels = new Tunnels((node) => session.host(node), session.timeout);
    this.lock = new MajorityLock(session);
  }

  async observe(nodes: readonly ObservedNode[]): Promise<ObservedControlPlane> {
    const entrances = entrancesAmong(this.#session.cluster, nodes);
    const [api, etcd] = await Promise.all([this.#readApi(entrances), this.#readEtcd(entrances)]);
    return { ...api, etcd };
  }

  client(state: ClusterState): ControlPlaneClient {
    const host = (): Promise<Host> => this.#session.host(keyHolder(state));
    return {
      // One request may take a third of the wait that it is part of.
      api: async () => this.#tunnels.api(keyHolder(state), this.#session.timeout.seconds / 3),
      etcd: async () => this.#tunnels.etcd(keyHolder(state)),
      apiFailure: async () => {
        const { api, apiFailure = "no control plane serves it" } = await this.#readApi(
          entrancesAmong(state.cluster, state.listed),
        );
        return api ? undefined : apiFailure;
      },
      readKeys: async (paths, optional = []) => {
        const present = (await readExisting(await host(), optional)).map(({ path }) => path);
        return readFiles(await host(), [...paths, ...present]);
      },
      issueCertificate: async (request) => issueCertificate(await host(), request),
      withLocalPort: (work) => withLocalPort(async () => dialFrom(await host(), "127.0.0.1", ports.balancer), work),
    };
  }

  async reach(node: ObservedNode | undefined, retrySeconds: number): Promise<ReachedApi> {
    if (!node) throw new Error("no control plane was chosen");
    const host = await this.#session.host(node);
    return {
      api: await this.#tunnels.api(node, retrySeconds),
      issueCertificate: (request) => issueCertificate(host, request),
    };
  }

  close(): void {
    this.#tunnels.close();
  }

  async #readApi(entrances: readonly ObservedNode[]): Promise<Pick<Observed, "api" | "apiFailure">> {
    let apiFailure: string | undefined;
    for (const node of entrances) {
      try {
        const api = await readApi(await this.#tunnels.api(node, 0), this.#session.cluster);
        return { api: { ...api, via: node.name }, apiFailure: undefined };
      } catch (error) {
        if (!isHostsFault(error)) throw error;
        apiFailure ??= `through ${node.name}, ${messageOf(error)}`;
      }
    }
    return { api: undefined, apiFailure };
  }

  /** A member that is cut off may have an old list, so one that sees a quorum is believed first. */
  async #readEtcd(entrances: readonly ObservedNode[]): Promise<EtcdMember[] | undefined> {
    const likely = entrances.flatMap(({ address }) => address ?? []);
    let first: EtcdMember[] | undefined;
    for (const node of entrances) {
      try {
        const members = await (await this.#tunnels.etcd(node)).members(likely);
        if (hasQuorum(members)) return members;
        first ??= members;
      } catch (error) {
        if (!isHostsFault(error)) throw error;
      }
    }
    return first;
  }
}

/** The control planes through which this cluster, and no other, can be asked. Those that have finished joining come first. */
export function entrancesAmong(cluster: Cluster, nodes: readonly ObservedNode[]): ObservedNode[] {
  const generation = newestGeneration(nodes);
  const among = (...memberships: Membership[]): ObservedNode[] =>
    nodes.filter(
      (node) =>
        isControlPlane(node) &&
        node.facts?.hasAdminConfig &&
        memberships.includes(membershipOf(node, cluster, undefined, generation)),
    );
  return [...among("member", "adoptable"), ...among("founder")];
}
