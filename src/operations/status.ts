import { failuresTolerated, isDependable } from "../clients/etcd/quorum.ts";
import type { KubeObject, NodeSummary } from "../clients/kube/objects.ts";
import type { RunOptions } from "../engine/events.ts";
import { observe } from "../engine/observe.ts";
import type { Session } from "../engine/session.ts";
import { heartbeatAnnotation, heartbeatSeconds, nodeLeasesPath, reportIn } from "../node/agent-report.ts";
import { firstExpiry } from "../node/certificate-files.ts";
import { backupHealth, type BackupStatus } from "../resources/backups/health.ts";
import { hostedHealth, type HostedStatus } from "../resources/hosted/health.ts";
import { identityProblems } from "../resources/machine/identity.ts";
import type { Cluster, Role } from "../spec/cluster.ts";
import { silenceAmong, type ClusterState, type KnownNode } from "../state/cluster-state.ts";
import { etcdFaults } from "../state/etcd-faults.ts";
import { isReady } from "../state/observed.ts";
import { stopFor, type Problem } from "../state/problem.ts";
import { selfJoinedNodes } from "../state/self-joined.ts";
import { inSession } from "./session.ts";

export type { HostedStatus };

export interface Status {
  readonly name: string;
  /** The API answers, every node is Ready and reachable, and so is every etcd member. No backup is overdue. */
  readonly healthy: boolean;
  /** Why it is not healthy. */
  readonly problems: readonly Problem[];
  readonly apiAnswers: boolean;
  readonly nodes: readonly NodeStatus[];
  /** `null` if no member answered. */
  readonly etcd: EtcdStatus | null;
  /** `null` if the file asks for no backups in S3. */
  readonly backups: BackupStatus | null;
  /** `null` unless the control plane is hosted. */
  readonly hosted: HostedStatus | null;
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
  /** `null` if no agent has reported from it. */
  readonly agent: AgentStatus | null;
}

export interface AgentStatus {
  /** It has renewed its node's Lease, or made its first report, in the last three minutes. */
  readonly alive: boolean;
  /** The revision of its `selfJoin` pool, or else a digest of the agent and its settings. */
  readonly applied: string | null;
  /** Why it could not take up its pool's last change. */
  readonly failure: string | null;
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

function agentStatus(kube: NodeSummary | undefined, alive: ReadonlySet<string>): AgentStatus | null {
  const report = kube && reportIn(kube.annotations);
  return report
    ? { alive: alive.has(kube.name), applied: report.applied ?? null, failure: report.failure ?? null }
    : null;
}

function nodeStatus(
  { name, role, pool, address, kube, facts, membership }: KnownNode,
  alive: ReadonlySet<string>,
): NodeStatus {
  const expiry = firstExpiry(facts?.certificates ?? [], "control-plane");
  return {
    name,
    role,
    pool: pool?.name ?? null,
    address: address ?? kube?.address ?? null,
    ready: isReady(kube) && membership !== "empty",
    version: kube?.version ?? null,
    certificateDaysLeft: facts && Number.isFinite(expiry) ? daysBetween(facts.time, expiry) : null,
    agent: agentStatus(kube, alive),
  };
}

/** `alive` are the nodes whose agents are. */
export function statusOf(state: ClusterState, alive: ReadonlySet<string> = new Set()): Status {
  const { api, etcd, apiFailure, unfounded } = state;
  const managed = new Set(state.nodes.map(({ name }) => name));
  const others = (api?.nodes ?? []).filter(({ name }) => !managed.has(name));
  const pools = new Map(selfJoinedNodes(state).map(({ kube, pool }) => [kube.name, pool.name]));
  const nodes = [
    ...state.nodes.map((node) => nodeStatus(node, alive)),
    ...others.map((kube): NodeStatus => {
      const { name, controlPlane, address = null, notReady, version = null } = kube;
      return {
        name,
        role: controlPlane ? "control-plane" : "worker",
        pool: pools.get(name) ?? null,
        address,
        ready: notReady === undefined,
        version,
        certificateDaysLeft: null,
        agent: agentStatus(kube, alive),
      };
    }),
  ];
  const silent = silenceAmong(state.listed);
  const noApi =
    unfounded && silent.length === 0
      ? "the cluster does not exist yet"
      : `the API does not answer${apiFailure ? `: ${apiFailure}` : ""}`;
  const { backups, problems: backupProblems } = backupHealth(state);
  const { hosted, problems: podProblems } = hostedHealth(state);
  const problems: Problem[] = [
    ...silent,
    ...(api
      ? nodes.filter(({ ready }) => !ready).map(({ name }) => ({ host: name, message: "it is not Ready" }))
      : [{ message: noApi }]),
    ...nodes.flatMap(({ name, agent }) =>
      agent?.failure ? [{ host: name, message: `its last change failed: ${agent.failure}` }] : [],
    ),
    ...(api && !etcd ? [{ message: "etcd does not answer" }] : []),
    ...(etcd ?? [])
      .filter(({ healthy, learner }) => !healthy || learner)
      .map(({ name, address, learner }) => ({
        host: name || address,
        message: `its etcd member ${learner ? "has no vote yet" : "is not healthy"}`,
      })),
    ...etcdFaults(etcd),
    ...podProblems,
    ...backupProblems,
  ];
  const members = etcd
    ?.map((member) => {
      const { name, address, learner, leader } = member;
      return { name, address, voting: !learner, healthy: isDependable(member), leader };
    })
    .sort((a, b) => a.name.localeCompare(b.name));
  return {
    name: state.cluster.name,
    healthy: problems.length === 0,
    problems,
    apiAnswers: api !== undefined,
    nodes,
    etcd: etcd && members ? { members, failuresTolerated: failuresTolerated(etcd) } : null,
    backups,
    hosted,
  };
}

export function status(cluster: Cluster, options: RunOptions = {}): Promise<Status> {
  return inSession(cluster, options, async (session) => {
    const state = await observe(session);
    stopFor(identityProblems(state));
    return readStatus(session, state);
  });
}

/** With what only the agents' heartbeats tell. */
export const readStatus = async (session: Session, state: ClusterState): Promise<Status> =>
  statusOf(state, await livingAgents(session, state));

async function livingAgents(session: Session, { api, nodes }: ClusterState): Promise<Set<string>> {
  if (!api) return new Set();
  const via = nodes.find(({ name }) => name === api.via);
  const since = (via?.facts?.time ?? Date.now()) - 3 * heartbeatSeconds * 1000;
  const isRecent = (time: string | undefined): boolean => Date.parse(time ?? "") > since;
  const { items } = await (
    await session.controlPlane.reach(via, 0)
  ).api.list(nodeLeasesPath, ({ metadata }: KubeObject) =>
    isRecent(metadata.annotations?.[heartbeatAnnotation]) ? [metadata.name] : [],
  );
  // A new node's agent reports before the kubelet has made the Lease.
  const newcomers = api.nodes.filter(({ createdAt }) => isRecent(createdAt)).map(({ name }) => name);
  return new Set([...items.flat(), ...newcomers]);
}
