import type { EtcdFault } from "../../clients/etcd/client.ts";
import type { RunOptions } from "../../engine/events.ts";
import { observe } from "../../engine/observe.ts";
import { defragWorkflow } from "../../resources/upkeep.ts";
import { identityProblems } from "../../resources/machine/identity.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { etcdFaults } from "../../state/etcd-faults.ts";
import { stopFor, type Problem } from "../../state/problem.ts";
import type { ApplyResult, ConfirmOptions } from "../results.ts";
import { runWorkflow } from "../run-workflow.ts";
import { inSession } from "../session.ts";

export interface EtcdReport {
  readonly members: readonly EtcdMemberReport[];
  readonly problems: readonly Problem[];
}

/** What a member that does not answer cannot tell is `null`. */
export interface EtcdMemberReport {
  readonly name: string;
  readonly address: string;
  readonly role: "leader" | "voter" | "learner";
  readonly healthy: boolean;
  readonly version: string | null;
  /** The size of its file, which the quota limits. */
  readonly bytes: number | null;
  /** What would be left after defragmenting it. */
  readonly usedBytes: number | null;
  readonly quotaBytes: number | null;
  /** How many entries of the log it has yet to apply. The members are not asked at quite the same moment. */
  readonly lag: number | null;
  readonly alarm: Exclude<EtcdFault, "lagging"> | null;
}

/** It needs no API. */
export function etcdStatus(cluster: Cluster, options: RunOptions = {}): Promise<EtcdReport> {
  return inSession(cluster, options, async (session) => {
    const state = await observe(session);
    stopFor(identityProblems(state));
    const { etcd = [] } = state;
    if (etcd.length === 0) stopFor([{ message: "etcd does not answer", hint: "See `keeladm status`." }]);
    const client = await session.controlPlane.client(state).etcd();
    const newest = Math.max(...etcd.map(({ store }) => store?.appliedIndex ?? 0));
    const members = etcd.map(async (member): Promise<EtcdMemberReport> => {
      const { name, address, leader, learner, healthy, fault, store } = member;
      return {
        name,
        address,
        role: leader ? "leader" : learner ? "learner" : "voter",
        healthy,
        version: store?.version ?? null,
        bytes: store?.bytes ?? null,
        usedBytes: store?.usedBytes ?? null,
        quotaBytes: store ? await client.quotaBytes(member).catch(() => null) : null,
        lag: store ? newest - store.appliedIndex : null,
        alarm: fault === "lagging" ? null : (fault ?? null),
      };
    });
    const down = etcd.filter(({ healthy }) => !healthy);
    return {
      members: (await Promise.all(members)).sort((a, b) => a.name.localeCompare(b.name)),
      problems: [
        ...down.map(({ name, address }) => ({ host: name || address, message: "its etcd member is not healthy" })),
        ...etcdFaults(etcd),
      ],
    };
  });
}

/** Gives the free space in etcd's files back to the disk, one member at a time and the leader last. */
export const defragmentEtcd = (cluster: Cluster, options: ConfirmOptions = {}): Promise<ApplyResult> =>
  runWorkflow(cluster, defragWorkflow, options);
