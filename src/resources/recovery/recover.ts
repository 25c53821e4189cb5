import { hasQuorum } from "../../clients/etcd/quorum.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { onHost } from "../../engine/change.ts";
import type { SourceRequest } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { RefusedError } from "../../errors.ts";
import type { Member } from "../../kubeadm/node-configuration.ts";
import { components } from "../../kubeadm/paths.ts";
import { keepNewerEtcd } from "../../node/etcd-version.ts";
import { recordFile, type NodeRecord } from "../../node/records.ts";
import { isMember, isReached, type ClusterState } from "../../state/cluster-state.ts";
import { generationAfter, isLeftBehind, type NewHistory } from "../../state/generations.ts";
import { findNode } from "../../state/named-node.ts";
import { authorityOf, memberOf, silence } from "../../state/observed.ts";
import { provideRestorer } from "../etcd/restorer.ts";
import { sourceRequestOf } from "../software/supply.ts";
import { membersAmong, type OldMembers } from "./old-members.ts";
import { rebuildAsOnlyMember, resumeServing } from "./rebuild-etcd.ts";

interface Recovery {
  /** With the new generation. */
  readonly record: NodeRecord;
  /** A recovery that was cut short has rebuilt etcd already, and only the rest of the control plane has to start. */
  readonly isRebuilt: boolean;
  readonly member: Member;
  readonly source: SourceRequest;
  readonly history: NewHistory;
}

const recoverEtcd = onHost<Recovery>("recover-etcd", async (host, recovery, { supply, timeout }) => {
  if (recovery.isRebuilt) return resumeServing(host, timeout);
  await keepNewerEtcd(host);
  await provideRestorer(host, () => supply.source(recovery.source));
  // Before etcd is touched, so that from here on the others' data counts as abandoned, should they come back.
  await writeFiles(host, [recordFile("record", recovery.record)]);
  await rebuildAsOnlyMember(host, recovery.member, recovery.history, timeout);
});

/** One control plane's etcd becomes the only member. */
export const recoveredMember = (name: string, history: NewHistory): Resource => ({
  name: "etcd",
  diff(state) {
    const [node, { etcd = [] }] = [findNode(state, name), state];
    const { record, facts } = node;
    if (node.membership === "unknown") return { problems: [silence(node)] };
    const isRebuilt = facts?.interrupted === "recovery" && etcd.length === 1 && memberOf(node, etcd)?.healthy === true;
    if (hasQuorum(etcd) && !isRebuilt)
      throw new RefusedError("etcd has its quorum, so there is nothing to recover from", {
        hint: "`keeladm apply` repairs the rest.",
      });
    // What a fenced control plane has kept is the best that is left, once no host has anything newer.
    const isLastResort = facts?.fenced && facts.hasEtcdData && !isLeftBehind(node, state);
    if (!facts || !record?.controlPlane || !(isMember(node) || isLastResort))
      throw new RefusedError(`${node.name} is not a control plane that still has its etcd data`);

    const recovery = {
      record: { ...record, etcdGeneration: generationAfter(state, history) },
      isRebuilt,
      member: { name: node.name, address: record.address },
      source: sourceRequestOf(state, facts),
      history,
    };
    const description = {
      reason: "it becomes etcd's only member",
      destroys: ["the writes that had not reached it"],
      restarts: components,
      removes: true,
      once: true,
    };
    return { changes: [recoverEtcd(node, recovery, description)] };
  },
});

/** Every other member that is known of, in the file or not. */
export function othersThan(name: string, state: ClusterState): OldMembers | undefined {
  const node = findNode(state, name);
  if (!isReached(node)) return undefined;
  const members = membersAmong(node.facts.backends, [...state.controlPlanes, ...(state.etcd ?? [])], [node]);
  return { from: node.name, members, ca: authorityOf(node) ?? "" };
}
