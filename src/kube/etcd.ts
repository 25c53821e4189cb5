import type { Duplex } from "node:stream";
import { createSecureContext, type SecureContext } from "node:tls";
import { ports } from "../kubeadm/paths.ts";
import { memoized } from "../memoized.ts";
import type { Credentials } from "./client.ts";
import { HttpClient, using } from "./http.ts";

export interface EtcdMember {
  /** In decimal. It is too large for a number. */
  readonly id: string;
  /** Empty until the member has started once. */
  readonly name: string;
  readonly address: string;
  readonly learner: boolean;
  /** It answers, and has a leader. */
  readonly healthy: boolean;
  readonly leader: boolean;
}

interface MemberList {
  readonly members: readonly { ID: string; name?: string; peerURLs: string[]; isLearner?: boolean }[];
}

interface Status {
  readonly header: { readonly member_id: string };
  readonly leader?: string;
}

const statusSeconds = 4;

/** etcd's JSON gateway. A server has no etcdctl, and starting one in a container for each question would be slow. */
export class EtcdClient {
  readonly #dial: (address: string, port: number) => Promise<Duplex>;
  readonly #credentials: Credentials;
  #secureContext: SecureContext | undefined;

  /** `dial` connects from a control plane. */
  constructor(dial: (address: string, port: number) => Promise<Duplex>, credentials: Credentials) {
    this.#dial = dial;
    this.#credentials = credentials;
  }

  /** The list as the local member has it, which it can give with no quorum. `likely` members are asked without waiting for it. */
  async members(likely: readonly string[] = []): Promise<EtcdMember[]> {
    const statusAt = memoized((address: string) =>
      this.#call<Status>(address, "maintenance/status", {}, statusSeconds).catch(() => undefined),
    );
    for (const address of likely) void statusAt(address);
    const { members } = await this.#call<MemberList>("localhost", "cluster/member/list", {}, statusSeconds);
    return Promise.all(
      members.map(async ({ ID: id, name = "", peerURLs, isLearner: learner = false }) => {
        const address = new URL(peerURLs[0] ?? "").hostname.replace(/^\[|\]$/g, "");
        const status = await statusAt(address);
        const healthy = status?.header.member_id === id && status.leader !== undefined;
        return { id, name, address, learner, healthy, leader: healthy && status.leader === id };
      }),
    );
  }

  async removeMember(member: EtcdMember, through: EtcdMember): Promise<void> {
    await this.#call(through.address, "cluster/member/remove", { ID: member.id });
  }

  async moveLeader(leader: EtcdMember, successor: EtcdMember): Promise<void> {
    await this.#call(leader.address, "maintenance/transfer-leadership", { targetID: successor.id });
  }

  #call<T>(address: string, method: string, body: object, seconds = 20): Promise<T> {
    const client = new HttpClient(
      `etcd on ${address}`,
      () => this.#dial(address, ports.etcdClient),
      async () => ({
        // Reading the key costs more than the handshake does.
        secureContext: (this.#secureContext ??= createSecureContext(this.#credentials)),
        host: address,
      }),
    );
    return using(client, () => client.json<T>({ method: "POST", path: `/v3/${method}`, body, seconds }));
  }
}
