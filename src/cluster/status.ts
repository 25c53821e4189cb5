import { failuresTolerated } from "../kube/quorum.ts";
import { firstExpiry } from "../node/certificate-files.ts";
import type { Cluster, Role } from "../spec/cluster.ts";
import type { RunOptions } from "./events.ts";
import { look } from "./look.ts";
import { stopFor, type Problem } from "./problem.ts";
import { silence } from "./safety/creation.ts";
import { identityProblems } from "./safety/identity.ts";
import { inSession } from "./session.ts";
import type { KnownNode, Situation } from "./situation.ts";

export interface Status {
  readonly name: string;
  /** The API answers, every node is Ready and reachable, and so is every etcd member. */
  readonly healthy: boolean;
  /** Why it is not healthy. */
  readonly problems: readonly Problem[];
  readonly apiAnswers: boolean;
  readonly nodes: readonly NodeStatus[];
  /** `null` if no member answered. */
  readonly etcd: EtcdStatus | null;
}

export interface NodeStatus {
  readonly name: string;
  readonly role: Role;
  /** `null` for a node that is not in the file. */
  readonly pool: string | null;
  readonly address: string | null;
  readonly ready: boolean;
  readonly version: string | null;
  /** Until the first of a control plane's certificates expires. */
  readonly certificateDaysLeft: number | null;
}

export interface EtcdStatus {
  readonly members: readonly {
    readonly name: string;
    readonly address: string;
    readonly voting: boolean;
    readonly healthy: boolean;
    readonly leader: boolean;
  }[];
  /** How many more members can fail. Below zero, the quorum is lost. */
  readonly failuresTolerated: number;
}

export const daysBetween = (from: number, to: number): number => Math.floor((to - from) / 86_400_000);

function nodeStatus({ name, role, pool, address, kube, facts, state }: KnownNode): NodeStatus {
  const expiry = firstExpiry(facts?.certificates ?? [], "control-plane");
  return {
    name,
    role,
    pool: pool?.name ?? null,
    address: address ?? kube?.address ?? null,
    ready: kube !== undefined && kube.notReady === undefined && state !== "empty",
    version: kube?.version ?? null,
    certificateDaysLeft: facts && Number.isFinite(expiry) ? daysBetween(facts.time, expiry) : null,
  };
}

export function statusOf(situation: Situation): Status {
  const { api, etcd, apiFailure, unfounded } = situation;
  const managed = new Set(situation.nodes.map(({ name }) => name));
  const others = (api?.nodes ?? []).filter(({ name }) => !managed.has(name));
  const nodes = [
    ...situation.nodes.map(nodeStatus),
    ...others.map(({ name, controlPlane, address = null, notReady, version = null }): NodeStatus => {
      return {
        name,
        role: controlPlane ? "control-plane" : "worker",
        pool: null,
        address,
        ready: notReady === undefined,
        version,
        certificateDaysLeft: null,
      };
    }),
  ];
  const silent = situation.listed.filter(({ state }) => state === "unknown");
  const noApi =
    unfounded && silent.length === 0
      ? "the cluster does not exist yet"
      : `the API does not answer${apiFailure ? `: ${apiFailure}` : ""}`;
  const problems: Problem[] = [
    ...silent.map(silence),
    ...(api
      ? nodes.filter(({ ready }) => !ready).map(({ name }) => ({ host: name, message: "it is not Ready" }))
      : [{ message: noApi }]),
    ...(api && !etcd ? [{ message: "etcd does not answer" }] : []),
    ...(etcd ?? [])
      .filter(({ healthy, learner }) => !healthy || learner)
      .map(({ name, address, learner }) => ({
        host: name || address,
        message: `its etcd member ${learner ? "has no vote yet" : "is not healthy"}`,
      })),
  ];
  const members = etcd
    ?.map(({ name, address, learner, healthy, leader }) => ({ name, address, voting: !learner, healthy, leader }))
    .sort((a, b) => a.name.localeCompare(b.name));
  return {
    name: situation.cluster.name,
    healthy: problems.length === 0,
    problems,
    apiAnswers: api !== undefined,
    nodes,
    etcd: etcd && members ? { members, failuresTolerated: failuresTolerated(etcd) } : null,
  };
}

export function status(cluster: Cluster, options: RunOptions = {}): Promise<Status> {
  return inSession(cluster, options, async (session) => {
    const situation = await look(session);
    stopFor(identityProblems(situation));
    return statusOf(situation);
  });
}
