import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { createSecureContext, type SecureContext } from "node:tls";
import { messageOf } from "../../errors.ts";
import { ports } from "../../kubeadm/paths.ts";
import { memoized } from "../../memoized.ts";
import { hasStatus, HttpClient, HttpError, using } from "../http.ts";
import type { Credentials } from "../kube/client.ts";
import { hostOf } from "../url.ts";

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
  /** Why one that answers cannot be counted on. It still has its vote. */
  readonly fault?: EtcdFault | undefined;
  /** Known for one that answers. */
  readonly store?: EtcdStore | undefined;
}

export interface EtcdStore {
  readonly version: string;
  /** The size of its file, which the quota limits. */
  readonly bytes: number;
  /** What would be left after defragmenting it. */
  readonly usedBytes: number;
  /** How many entries of the log it has applied. */
  readonly appliedIndex: number;
}

export type EtcdFault = "lagging" | "NOSPACE" | "CORRUPT";

interface MemberList {
  readonly members: readonly { ID: string; name?: string; peerURLs: string[]; isLearner?: boolean }[];
}

interface Status {
  readonly header: { readonly member_id: string; readonly revision?: string };
  readonly version: string;
  readonly dbSize?: string;
  readonly dbSizeInUse?: string;
  readonly raftAppliedIndex?: string;
  readonly leader?: string;
  /** The whole cluster's alarms, each as `memberID:1 alarm:NOSPACE`. */
  readonly errors?: readonly string[];
}

interface Probe extends Status {
  readonly caughtUp: boolean;
}

/** One member's NOSPACE stops the writes of all. */
function faultOf({ header, errors = [], caughtUp }: Probe): EtcdFault | undefined {
  const alarms = errors.map((text) => /memberID:(\d+)\s+alarm:(\w+)/.exec(text) ?? []);
  if (alarms.some(([, id, alarm]) => alarm === "CORRUPT" && id === header.member_id)) return "CORRUPT";
  if (alarms.some(([, , alarm]) => alarm === "NOSPACE")) return "NOSPACE";
  return caughtUp || alarms.length > 0 ? undefined : "lagging";
}

/** The gateway writes large numbers as text, and leaves out a zero. */
const storeOf = ({ version, dbSize = "0", dbSizeInUse = "0", raftAppliedIndex = "0" }: Status): EtcdStore => ({
  version,
  bytes: Number(dbSize),
  usedBytes: Number(dbSizeInUse),
  appliedIndex: Number(raftAppliedIndex),
});

/** The largest store that etcd recommends, 8 GiB, on a slow disk. */
const rewriteSeconds = 900;

const snapshotSeconds = 6 * 3600;

/** etcd ends a snapshot with the SHA-256 of all before it. */
export const snapshotTrailerBytes = 32;

const post = <T>(client: HttpClient, method: string, body: object, seconds: number): Promise<T> =>
  client.json<T>({ method: "POST", path: `/v3/${method}`, body, seconds });

/** It closes the client however it ends. */
async function* snapshotParts(
  client: HttpClient,
  address: string,
): AsyncGenerator<{ blob: Buffer; remaining: number }, void> {
  try {
    const request = { method: "POST", path: "/v3/maintenance/snapshot", body: {}, seconds: snapshotSeconds } as const;
    for await (const line of createInterface({ input: await client.open(request) })) {
      const { result } = JSON.parse(line) as { result?: { blob?: string; remaining_bytes?: string } };
      if (!result) throw new HttpError(`etcd on ${address} broke off its snapshot: ${line.slice(0, 300)}`);
      yield { blob: Buffer.from(result.blob ?? "", "base64"), remaining: Number(result.remaining_bytes ?? 0) };
    }
  } finally {
    client.close();
  }
}

/** etcd's JSON gateway. A server has no etcdctl, and starting one in a container for each question would be slow. */
export class EtcdClient {
  readonly #dial: (address: string, port: number) => Promise<Duplex>;
  readonly #credentials: Credentials;
  readonly #statusSeconds: number;
  #secureContext: SecureContext | undefined;

  /** `dial` connects from a control plane. A member that takes over `statusSeconds` to answer is not well. */
  constructor(
    dial: (address: string, port: number) => Promise<Duplex>,
    credentials: Credentials,
    statusSeconds: number,
  ) {
    this.#statusSeconds = statusSeconds;
    this.#dial = dial;
    this.#credentials = credentials;
  }

  /** The list as the local member has it, which it can give with no quorum. `likely` members are asked without waiting for it. */
  async members(likely: readonly string[] = []): Promise<EtcdMember[]> {
    const statusAt = memoized((address: string) => this.#probe(address).catch(() => undefined));
    for (const address of likely) void statusAt(address);
    const { members } = await this.#call<MemberList>("localhost", "cluster/member/list", {}, this.#statusSeconds);
    return Promise.all(
      members.map(async ({ ID: id, name = "", peerURLs, isLearner: learner = false }) => {
        const address = hostOf(new URL(peerURLs[0] ?? ""));
        const status = await statusAt(address);
        const healthy = status?.header.member_id === id && status.leader !== undefined;
        const fault = healthy && !learner ? faultOf(status) : undefined;
        const store = status?.header.member_id === id ? storeOf(status) : undefined;
        return { id, name, address, learner, healthy, leader: healthy && status.leader === id, fault, store };
      }),
    );
  }

  /** It has no vote until it is promoted, so one that fails to start costs no quorum. */
  async addLearner(peerUrl: string, through: EtcdMember): Promise<void> {
    await this.#call(through.address, "cluster/member/add", { peerURLs: [peerUrl], isLearner: true });
  }

  /** etcd refuses until the learner has caught up. */
  async promote(learner: EtcdMember, through: EtcdMember): Promise<void> {
    await this.#call(through.address, "cluster/member/promote", { ID: learner.id });
  }

  /** All of a member's data, as `etcdctl snapshot save` would write it. */
  async snapshot({ address }: EtcdMember): Promise<{ size: number; content: AsyncIterable<Buffer> }> {
    const parts = snapshotParts(this.#clientOf(address), address);
    const { value: first } = await parts.next();
    async function* content(): AsyncGenerator<Buffer> {
      try {
        if (first) yield first.blob;
        for await (const { blob } of parts) yield blob;
      } finally {
        await parts.return();
      }
    }
    return { size: (first?.blob.length ?? 0) + (first?.remaining ?? 0) + snapshotTrailerBytes, content: content() };
  }

  async removeMember(member: EtcdMember, through: EtcdMember): Promise<void> {
    await this.#call(through.address, "cluster/member/remove", { ID: member.id });
  }

  async moveLeader(leader: EtcdMember, successor: EtcdMember): Promise<void> {
    await this.#call(leader.address, "maintenance/transfer-leadership", { targetID: successor.id });
  }

  /** The quota that the member runs with, whatever its flags now say. */
  async quotaBytes({ address }: EtcdMember): Promise<number> {
    const metrics = await using(this.#clientOf(address), (client) => client.text({ path: "/metrics" }));
    return Number(/^etcd_server_quota_backend_bytes (\S+)/m.exec(metrics)?.[1]);
  }

  /** Drops every old revision, in all members. */
  async compact({ address }: EtcdMember): Promise<void> {
    const { header } = await this.#call<Status>(address, "maintenance/status", {});
    await this.#call(address, "kv/compaction", { revision: header.revision, physical: true }, rewriteSeconds).catch(
      (error: unknown) => {
        if (!hasStatus(error, 400) || !messageOf(error).includes("has been compacted")) throw error;
      },
    );
  }

  /** The member serves nothing meanwhile. */
  async defragment({ address }: EtcdMember): Promise<void> {
    await this.#call(address, "maintenance/defragment", {}, rewriteSeconds);
  }

  async disarmNoSpace({ address }: EtcdMember): Promise<void> {
    const alarm = <T>(body: object): Promise<T> => this.#call<T>(address, "maintenance/alarm", body);
    const { alarms = [] } = await alarm<{ alarms?: { memberID: string; alarm: string }[] }>({ action: "GET" });
    for (const each of alarms) if (each.alarm === "NOSPACE") await alarm({ ...each, action: "DEACTIVATE" });
  }

  /** A linearizable read waits until the member has applied all that was committed, so it shows lag as time. */
  #probe(address: string): Promise<Probe> {
    return using(this.#clientOf(address), async (client) => {
      const status = await post<Status>(client, "maintenance/status", {}, this.#statusSeconds);
      const read = (): Promise<boolean> =>
        post(client, "kv/range", { key: btoa("health") }, this.#statusSeconds).then(Boolean, () => false);
      return { ...status, caughtUp: status.leader !== undefined && (await read()) };
    });
  }

  #call<T>(address: string, method: string, body: object, seconds = 20): Promise<T> {
    return using(this.#clientOf(address), (client) => post<T>(client, method, body, seconds));
  }

  #clientOf(address: string): HttpClient {
    return new HttpClient(
      `etcd on ${address}`,
      () => this.#dial(address, ports.etcdClient),
      async () => ({
        // Reading the key costs more than the handshake does.
        secureContext: (this.#secureContext ??= createSecureContext(this.#credentials)),
        host: address,
      }),
    );
  }
}
