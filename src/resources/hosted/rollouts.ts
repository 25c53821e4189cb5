// Bringing the pods of a hosted control plane to their templates.
import { isDeepStrictEqual } from "node:util";
import type { Manifest } from "../../clients/kube/objects.ts";
import { inHosting, type Change, type Description } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { HostingCluster } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import { differences } from "../../kubeadm/differences.ts";
import { nameIn } from "../../state/hosted/place.ts";
import { listHostedPods, revisionAnnotation, type HostedPod } from "../../state/hosted/pods.ts";
import { changeRecord, type HostedRecord } from "../../state/hosted/store.ts";
import { waitUntilClear } from "../../wait.ts";
import { awaitPods, deletePod, describeUnready, whyNoPod } from "./await-pods.ts";
import { runsPods } from "./deploy.ts";
import { changesKeys, hostedResource, type HostedState } from "./hosted-state.ts";
import { awaitMembers, memberNamed } from "./members.ts";
import { deploymentOf } from "./objects/components.ts";
import {
  isInPlace,
  liveOf,
  recordedFilesOf,
  revisionOf,
  stamped,
  wantedPods,
  type DesiredHosting,
} from "./objects/wanted.ts";

const restarting = (state: HostedState, ...restarts: string[]): Pick<Description, "restarts" | "waits"> =>
  changesKeys(state) ? { waits: true } : { restarts };

/** etcd hands its lead over by itself as it stops. */
const restartMembers = inHosting<readonly HostedPod[]>("update-control-plane", async (hosting, pods, context) => {
  for (const { name } of pods) await deletePod(hosting, name);
  const running = async (): Promise<string | undefined> =>
    (await listHostedPods(hosting.api, hosting.place, "etcd")).find(({ uid }) => pods.some((pod) => pod.uid === uid))
      ?.name;
  await waitUntilClear(running, { ...context.timeout, what: "the old pod to stop" });
  await awaitMembers(
    hosting,
    pods.map(({ name }) => name),
    context,
  );
});

export const hostedEtcdRestarts = (desired: DesiredHosting): Resource =>
  hostedResource("etcd", (state) => {
    const revision = revisionOf(wantedPods(state, desired).etcd);
    const outdated = state.hosting.pods.filter(
      (pod) => pod.part === "etcd" && pod.revision !== revision && !pod.isLeaving,
    );
    const serves = ({ name, notReady }: HostedPod): boolean =>
      memberNamed(state.etcd, name)?.healthy ?? notReady === undefined;
    const reason = "its pod has older settings, keys or programs";
    // They serve nothing, and may need each other to start.
    const down = outdated.filter((pod) => !serves(pod));
    if (down.length > 0) return { changes: [restartMembers(undefined, down, { reason, etcd: "founds", waits: true })] };
    const restartOf = (pod: HostedPod): Change => {
      // A full etcd takes no writes as it is, so there is no quorum to keep, and this may be what gives it more room.
      const isFull = memberNamed(state.etcd, pod.name)?.fault === "NOSPACE";
      const pace = isFull ? ({ disrupts: ["api"], urgent: true } as const) : ({ disrupts: ["etcd"] } as const);
      return restartMembers(pod, [pod], { reason, ...restarting(state, "etcd"), ...pace });
    };
    return { changes: outdated.map(restartOf) };
  });

type Component = "api" | "controllers";

interface Rollout {
  readonly part: Component;
  readonly deployment: Manifest;
  readonly revision: string;
  readonly replicas: number;
  /** Recorded once it is done. */
  readonly recorded?: Pick<HostedRecord, "configuration" | "files"> | undefined;
}

async function awaitRollout(
  hosting: HostingCluster,
  { part, revision, replicas }: Rollout,
  { timeout }: ChangeContext,
): Promise<void> {
  const name = nameIn(hosting.place, part);
  await awaitPods(hosting, part, {
    ...timeout,
    seconds: timeout.seconds * replicas,
    what: `the pods of ${name}`,
    isAwaited: (pod) => pod.revision === revision,
    obstacle(pods) {
      const current = pods.filter((pod) => pod.revision === revision && !pod.isLeaving);
      const old = pods.find((pod) => pod.revision !== revision && pod.phase !== "Failed");
      if (current.filter(({ notReady }) => !notReady).length >= replicas) return old && `${old.name} has not stopped`;
      return current.map(describeUnready).find(Boolean) ?? whyNoPod(hosting, name);
    },
  });
}

const rollOut = inHosting<Rollout>("update-control-plane", async (hosting, rollout, context) => {
  const [{ api, place }, { deployment, recorded }] = [hosting, rollout];
  await api.apply(deployment);
  await awaitRollout(hosting, rollout, context);
  if (recorded) await changeRecord(api, place, () => recorded);
});

const awaitComponent = inHosting<Rollout>("await-pods", awaitRollout);

const programsOf: Readonly<Record<Component, string[]>> = {
  api: ["kube-apiserver"],
  controllers: ["kube-controller-manager", "kube-scheduler"],
};

function rolloutOf(state: HostedState, desired: DesiredHosting, part: Component): Change[] {
  const { hosting, hosted, record, configuration } = state;
  const pods = wantedPods(state, desired)[part];
  const [deployment, revision] = [stamped(deploymentOf(state, part, pods)), revisionOf(pods)];
  const rollout = { part, deployment, revision, replicas: hosted.replicas };
  const own = hosting.pods.filter((pod) => pod.part === part && pod.phase !== "Failed");
  const values = part === "api" ? differences(record.configuration, configuration) : [];
  const isOutdated = own.some((pod) => pod.revision !== revision);
  const isEdited = runsPods(state, deployment) && !isInPlace(state, deployment);
  const subject = deployment.metadata.name;
  const files = recordedFilesOf(state, desired);
  const isUnrecorded = values.length > 0 || (part === "api" && !isDeepStrictEqual(record.files ?? {}, files));

  if (isUnrecorded || isOutdated || isEdited) {
    const isByHand =
      isEdited &&
      liveOf(state, deployment)?.metadata.annotations?.[revisionAnnotation] ===
        deployment.metadata.annotations?.[revisionAnnotation];
    const reason = isByHand ? "its Deployment was changed by hand" : `${subject} has older settings, keys or programs`;
    const impact = isOutdated || isByHand ? restarting(state, ...programsOf[part]) : {};
    return [
      rollOut(
        undefined,
        { ...rollout, ...(part === "api" && { recorded: { configuration, files } }) },
        { subject, reason, values, ...impact },
      ),
    ];
  }
  if (own.some(({ notReady }) => notReady === undefined)) return [];
  const reason = own.map(describeUnready)[0] ?? `${subject} is new`;
  return [awaitComponent(undefined, { ...rollout, replicas: 1 }, { subject, reason, waits: true })];
}

/** The controllers follow the API servers, and so are never newer than those. */
export const hostedRollouts = (desired: DesiredHosting, part: Component): Resource =>
  hostedResource("control-plane", (state) => ({ changes: rolloutOf(state, desired, part) }));
