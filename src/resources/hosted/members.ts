// etcd's members in a hosted control plane. Member N is the StatefulSet's pod N, so they come and go at the end.
import type { EtcdClient, EtcdMember } from "../../clients/etcd/client.ts";
import { isDependable } from "../../clients/etcd/quorum.ts";
import { asObstacle } from "../../clients/http.ts";
import type { KubeObject, Manifest } from "../../clients/kube/objects.ts";
import { inHosting, type Change } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { mostReplicas } from "../../spec/hosted.ts";
import { findObject } from "../../state/hosted/hosting.ts";
import { claimOf, memberName, memberNames, pathIn, podAt } from "../../state/hosted/place.ts";
import type { HostedPod } from "../../state/hosted/pods.ts";
import { changeRecord, type HostedRecord } from "../../state/hosted/store.ts";
import { waitUntilClear } from "../../wait.ts";
import { awaitPods, deletePod, describeUnready } from "./await-pods.ts";
import { applyAll } from "./deploy.ts";
import { hasFormed, hostedResource, type HostedState } from "./hosted-state.ts";
import { peerUrlOf } from "./objects/etcd.ts";
import { wantedObjects, type DesiredHosting } from "./objects/wanted.ts";

export const memberNamed = (members: readonly EtcdMember[] = [], name: string): EtcdMember | undefined =>
  members.find(({ address }) => podAt(address) === name);

/** Waits until `check` finds nothing in the way. While one of the pods is not there to answer, that is what is in the way. */
export async function awaitMembers(
  hosting: HostingCluster,
  names: readonly string[],
  { controlPlane, timeout }: ChangeContext,
  check: (members: readonly EtcdMember[], etcd: EtcdClient) => Promise<string | undefined> = async (members) =>
    names.map((name) => (memberNamed(members, name)?.healthy ? "" : `${name} has no leader`)).find(Boolean),
): Promise<void> {
  const etcd = await controlPlane.etcd();
  await awaitPods(hosting, "etcd", {
    ...timeout,
    what: `etcd in ${names.join(", ")}`,
    isAwaited: ({ name }) => names.includes(name),
    async obstacle(pods) {
      for (const name of names) {
        const pod = pods.find((each) => each.name === name);
        if (!pod) return `the StatefulSet has not made ${name}; its events say why`;
        if (!pod.runs || pod.isLeaving) return describeUnready(pod);
      }
      return etcd
        .members()
        .then((members) => check(members, etcd))
        .catch(asObstacle);
    },
  });
}

export async function claimUids(
  { api, place }: HostingCluster,
  names: readonly string[],
): Promise<Record<string, string>> {
  const uidOf = async (name: string): Promise<[string, string]> => {
    const claim = await api.send<KubeObject>({ path: pathIn(place, "PersistentVolumeClaim", claimOf(name)) });
    return [name, claim.metadata.uid ?? ""];
  };
  return Object.fromEntries(await Promise.all(names.map(uidOf)));
}

interface Membership {
  readonly names: readonly string[];
  /** How many pods etcd has afterwards, and its objects for those. */
  readonly size: number;
  readonly objects: readonly Manifest[];
}

async function recordVolumes(hosting: HostingCluster, names: readonly string[]): Promise<void> {
  const added = await claimUids(hosting, names);
  await changeRecord(hosting.api, hosting.place, ({ volumes }) => ({ volumes: { ...volumes, ...added } }));
}

const recordMembers = inHosting<Membership>("start-etcd", async (hosting, { names, objects }, context) => {
  await awaitMembers(hosting, names, context);
  await recordVolumes(hosting, names);
  await applyAll(
    hosting,
    objects.filter(({ kind }) => kind === "ConfigMap"),
  );
});

const leaderOf = (members: readonly EtcdMember[]): EtcdMember | undefined => members.find(({ leader }) => leader);

/** etcd takes no change to its members until all have been in touch for five seconds. */
function changeMembers(
  { controlPlane, timeout }: ChangeContext,
  what: string,
  change: (etcd: EtcdClient, members: readonly EtcdMember[], leader: EtcdMember) => Promise<string | void>,
): Promise<void> {
  const obstacle = async (): Promise<string | undefined> => {
    const etcd = await controlPlane.etcd();
    const members = await etcd.members();
    const leader = leaderOf(members);
    return leader ? ((await change(etcd, members, leader)) ?? undefined) : "it has no leader";
  };
  return waitUntilClear(() => obstacle().catch(asObstacle), { ...timeout, what: `etcd to ${what}`, intervalMs: 500 });
}

const addMember = inHosting<Membership>("add-etcd-member", async (hosting, { names, size, objects }, context) => {
  const [{ api, place }, [name = ""]] = [hosting, names];
  await changeMembers(context, `take ${name}`, async (etcd, members, leader) => {
    if (memberNamed(members, name)) return;
    await etcd.addLearner(peerUrlOf(place, name), leader);
    // One that has started before etcd knew of it has failed, and is waiting to try again.
    await deletePod(hosting, name);
  });
  await changeRecord(api, place, () => ({ size }));
  await applyAll(hosting, objects);
  await awaitMembers(hosting, names, context, async (members, etcd) => {
    const [member, leader] = [memberNamed(members, name), leaderOf(members)];
    if (!member?.healthy || !leader) return `${name} has not caught up`;
    if (member.learner) await etcd.promote(member, leader);
    return undefined;
  });
  await recordVolumes(hosting, names);
});

/** Its entry in the record goes last, so that a killed run is finished by the next. */
const removeMember = inHosting<Membership>("remove-etcd-member", async (hosting, { names, size, objects }, context) => {
  const [{ api, place }, [name = ""]] = [hosting, names];
  await changeMembers(context, `let ${name} go`, async (etcd, members, leader) => {
    const member = memberNamed(members, name);
    const successor = members.find((other) => other !== member && isDependable(other) && !other.learner);
    if (member === leader && successor) return etcd.moveLeader(leader, successor).then(() => "its lead is passing on");
    return member && etcd.removeMember(member, leader);
  });
  await changeRecord(api, place, () => ({ size }));
  await applyAll(hosting, objects);
  const path = pathIn(place, "PersistentVolumeClaim", claimOf(name));
  const uid = (await api.get<KubeObject>(path))?.metadata.uid;
  await api.delete(path);
  // A claim goes only after its pod, and the StatefulSet makes a new one only with a new pod.
  const held = async (): Promise<string | undefined> => {
    const isHeld = uid !== undefined && (await api.get<KubeObject>(path))?.metadata.uid === uid;
    await deletePod(hosting, name);
    return isHeld ? "a pod still uses it" : undefined;
  };
  await waitUntilClear(held, { ...context.timeout, what: `the claim ${claimOf(name)} to go`, intervalMs: 1000 });
  await changeRecord(api, place, ({ volumes: { [name]: _gone, ...volumes } }) => ({ volumes }));
});

function membership(state: HostedState, desired: DesiredHosting, names: readonly string[], size: number): Membership {
  const record: HostedRecord = {
    ...state.record,
    size,
    volumes: { ...state.record.volumes, ...Object.fromEntries(names.map((name) => [name, ""])) },
  };
  return { names, size, objects: wantedObjects({ ...state, record }, desired, ["etcd"]) };
}

function removalOf(state: HostedState, input: Membership, reason: string): Change {
  const [name = ""] = input.names;
  const member = memberNamed(state.etcd, name);
  const description = {
    subject: name,
    reason,
    removes: true,
    destroys: [`the claim ${claimOf(name)}`],
    etcd: member && { removes: member.id },
  };
  return removeMember(undefined, input, description);
}

/** Its claim is another than it had when it last served. That may be an empty volume, or the same data bound anew. */
const hasOtherClaim = ({ hosting, record }: HostedState, name: string): boolean =>
  name in record.volumes &&
  findObject(hosting, "PersistentVolumeClaim", claimOf(name))?.metadata.uid !== record.volumes[name];

const failedAmong = (pods: readonly HostedPod[], names: readonly string[]): string[] =>
  names.filter((name) => pods.some((pod) => pod.name === name && pod.hasFailed && !pod.isLeaving));

const isTooMany = (lost: readonly string[], size: number): boolean => lost.length * 2 >= size;

const recordClaims = inHosting<readonly string[]>("record-volumes", recordVolumes);

/** It also ends when so many of `doubted` have failed that no leader can come. The next plan says what that means. */
const awaitLeader = inHosting<{ doubted: readonly string[]; size: number }>(
  "start-etcd",
  async (hosting, { doubted, size }, context) => {
    const etcd = await context.controlPlane.etcd();
    await awaitPods(hosting, "etcd", {
      ...context.timeout,
      what: "etcd to have a leader",
      isAwaited: ({ name }) => !doubted.includes(name),
      async obstacle(pods) {
        if (isTooMany(failedAmong(pods, doubted), size) || leaderOf(await etcd.members().catch(() => [])))
          return undefined;
        return pods.map(describeUnready).find(Boolean) ?? "it has no pod";
      },
    });
  },
);

/** Founds etcd, replaces the members that have lost their volumes, and adds those that the file asks for. */
export const hostedMembers = (desired: DesiredHosting): Resource =>
  hostedResource("etcd", (state) => {
    const { place, record, hosted, etcd } = state;
    const present = memberNames(place, record.size);
    if (!hasFormed(state)) {
      const input = membership(state, desired, present, record.size);
      return { changes: [recordMembers(undefined, input, { reason: "it founds the cluster", etcd: "founds" })] };
    }
    const rebound = present.filter((name) => hasOtherClaim(state, name));
    const serving = rebound.filter((name) => memberNamed(etcd, name)?.healthy);
    const lost = failedAmong(state.hosting.pods, rebound).filter((name) => !serving.includes(name));
    if (isTooMany(lost, record.size)) {
      const hint = "Bring the claims back, or take the cluster back with `keeladm restore BACKUP --in-place`.";
      return {
        problems: [{ message: `etcd has lost its quorum with the volumes of ${lost.join(", ")}`, hint, unsafe: true }],
      };
    }
    const replacements = lost.map((name) =>
      removalOf(state, membership(state, desired, [name], record.size), "it has lost its volume, and must join anew"),
    );
    const additions = memberNames(place, hosted.replicas).flatMap((name, ordinal) => {
      const input = membership(state, desired, [name], Math.max(record.size, ordinal + 1));
      if (name in record.volumes && !lost.includes(name)) return [];
      return addMember(undefined, input, {
        subject: name,
        reason: "it joins etcd",
        // One that etcd has already is down until this is done, which must not count against those after it.
        etcd: memberNamed(etcd, name) && !lost.includes(name) ? "founds" : "joins",
      });
    });
    const starting = { reason: "etcd has no leader", etcd: "founds", waits: true } as const;
    return {
      changes: [
        ...(leaderOf(etcd ?? []) ? [] : [awaitLeader(undefined, { doubted: rebound, size: record.size }, starting)]),
        ...(serving.length > 0
          ? [recordClaims(undefined, serving, { reason: `${serving.join(", ")} serves from a new claim`, waits: true })]
          : []),
        ...replacements,
        ...additions,
      ],
    };
  });

/** It follows the API servers' rollout, after which they no longer dial these. */
export const surplusMembers = (desired: DesiredHosting): Resource =>
  hostedResource("etcd", (state) => {
    const { place, record, hosted, etcd = [] } = state;
    const isPresent = (name: string, ordinal: number): boolean =>
      ordinal < record.size || name in record.volumes || memberNamed(etcd, name) !== undefined;
    const changes = Array.from({ length: mostReplicas }, (_, ordinal) => ({
      ordinal,
      name: memberName(place, ordinal),
    }))
      .filter(({ name, ordinal }) => ordinal >= hosted.replicas && isPresent(name, ordinal))
      .toReversed()
      .map(({ name, ordinal }) => {
        const input = membership(state, desired, [name], Math.min(record.size, ordinal));
        return removalOf(state, input, "the file asks for fewer replicas");
      });
    return { changes };
  });
