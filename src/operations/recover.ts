import { hasQuorum } from "../clients/etcd/quorum.ts";
import { writeFiles } from "../clients/host/files.ts";
import { publicAction, type Action } from "../cluster/action.ts";
import { look, lookUnderLock } from "../cluster/look.ts";
import { announceGeneration } from "../cluster/planner/generations.ts";
import { silence } from "../cluster/safety/creation.ts";
import { generationAfter, isLeftBehind } from "../cluster/safety/generations.ts";
import { identityProblems } from "../cluster/safety/identity.ts";
import { withClusterLock } from "../engine/locks.ts";
import { runPlainStage, runSteps } from "../engine/run-stage.ts";
import { inSession } from "../engine/session.ts";
import { RefusedError } from "../errors.ts";
import type { Member } from "../kubeadm/node-configuration.ts";
import { keepNewerEtcd } from "../node/etcd-version.ts";
import type { Facts } from "../node/facts.ts";
import { recordFile, type NodeRecord } from "../node/records.ts";
import { provideRestorer } from "../resources/etcd/restorer.ts";
import { livingMemberProblems } from "../resources/recovery/old-members.ts";
import { rebuildAsOnlyMember, resumeServing } from "../resources/recovery/rebuild-etcd.ts";
import type { Cluster } from "../spec/cluster.ts";
import { findNode, type ListedNode, type Situation } from "../state/cluster-state.ts";
import { authorityOf, memberOf } from "../state/observed.ts";
import { stopFor } from "../state/problem.ts";
import type { ApplyResult } from "./apply.ts";
import { requireConfirmation, type ConfirmOptions } from "./plan.ts";

export interface Recovery {
  readonly facts: Facts;
  readonly record: NodeRecord;
  /** A recovery that was cut short has rebuilt etcd already, and only the rest of the control plane has to start. */
  readonly rebuilt: boolean;
  /** Every other member that is known of, in the file or not. None may still run. */
  readonly others: readonly Member[];
}

/** Throws where there is nothing to recover from, or nothing to recover with. */
export function planRecovery(situation: Situation, node: ListedNode): Recovery {
  const { etcd = [], controlPlanes } = situation;
  const { record, facts } = node;
  stopFor([...identityProblems(situation), ...(node.state === "unknown" ? [silence(node)] : [])]);
  const rebuilt = facts?.interrupted === "recovery" && etcd.length === 1 && memberOf(node, etcd)?.healthy === true;
  if (hasQuorum(etcd) && !rebuilt)
    throw new RefusedError("etcd has its quorum, so there is nothing to recover from", {
      hint: "`keeladm apply` mends the rest.",
    });
  // What a fenced control plane has kept is the best that is left, once no host has anything newer.
  const isLastResort = facts?.fenced && facts.hasEtcdData && !isLeftBehind(node, situation);
  if (!facts || !record?.controlPlane || !(node.state === "member" || isLastResort))
    throw new RefusedError(`${node.name} is not a control plane that still has its etcd data`);

  const known = [...facts.backends.map((address) => ({ name: address, address })), ...controlPlanes, ...etcd];
  const others = new Map(
    known.flatMap(({ name, address }) => (address ? [[address, { name, address }] as const] : [])),
  );
  others.delete(record.address);
  return { facts, record, rebuilt, others: [...others.values()] };
}

/**
 * Makes one control plane's etcd the only member, after a majority has been lost for good. It is the one change that
 * needs no majority of the locks, since there is none to be had.
 */
export function recover(cluster: Cluster, name: string, options: ConfirmOptions = {}): Promise<ApplyResult> {
  return inSession(cluster, options, (session) =>
    withClusterLock(session, async (lock) => {
      const situation = await lookUnderLock(session, lock);
      const node = findNode(situation, name);
      const { facts, record, rebuilt, others } = planRecovery(situation, node);
      const host = await session.host(node);
      stopFor(await livingMemberProblems(host, others, authorityOf(node) ?? ""));
      const action: Action = {
        kind: "recover-etcd",
        node: node.name,
        reason: "it becomes etcd's only member; writes that had not reached it are lost",
        impact: "remove",
      };
      await requireConfirmation(options, { actions: [action] });
      const run = async (): Promise<void> => {
        if (rebuilt) return resumeServing(host, session.timeout);
        await keepNewerEtcd(host);
        await provideRestorer(host, () => session.supply.sourceFor(situation, facts));
        // Before etcd is touched, so that from here on the others' data counts as abandoned, should they come back.
        await writeFiles(host, [recordFile("record", { ...record, etcdGeneration: generationAfter(situation) })]);
        await rebuildAsOnlyMember(host, { name: node.name, address: record.address }, session.newUid, session.timeout);
      };
      await runSteps(session, [{ action, run }]);
      const after = await look(session);
      const announcements = announceGeneration(after);
      await runPlainStage(announcements, session, after);
      return { actions: [action, ...announcements.map(publicAction)] };
    }),
  );
}
