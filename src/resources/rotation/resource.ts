import type { Change } from "../../engine/change.ts";
import { mergeDiffs, type Diff, type Resource } from "../../engine/resource.ts";
import { clusterTime, type ClusterState } from "../../state/cluster-state.ts";
import { clusterStepKind, finishRotation, makeKeys, takeStep, type Stage } from "./changes.ts";
import { leftOutControlPlanes, leftOutWorkers, lostProgress } from "./left-out.ts";
import type { Step } from "./progress.ts";
import type { ClusterWork, HostStep, Rotation } from "./rotation.ts";
import { isUnderWay, standingOf, type Standing } from "./standing.ts";

const reasons: Readonly<Record<HostStep, (noun: string) => string>> = {
  trusted: (noun) => `it accepts the new ${noun} beside the old`,
  switched: (noun) => `it uses the new ${noun}`,
  dropped: (noun) => `it refuses the old ${noun}`,
};

interface Occasion {
  /** Whether to begin one. */
  readonly isAsked?: (state: ClusterState) => boolean;
  /** The run removes dead control planes before it comes to these steps. */
  readonly prunes?: boolean;
}

/**
 * The steps of a rotation, in their order. They carry on with one that is under way.
 * Each plans its own step as if those before it were done, so that a plan shows the whole way.
 */
export function rotationSteps(rotation: Rotation, { isAsked, prunes = false }: Occasion): Resource[] {
  const { key: subject, noun, restarts, moveNodes } = rotation;
  const isActive = (state: ClusterState): boolean => isAsked?.(state) === true || isUnderWay(rotation, state);
  const resource = (diff: (standing: Standing, stage: Stage, state: ClusterState) => Diff): Resource => ({
    name: "pki",
    diff(state) {
      if (!isActive(state)) return {};
      const standing = standingOf(rotation, state);
      const stage = { rotation, names: standing.members.map(({ name }) => name), id: standing.id ?? "" };
      return diff(standing, stage, state);
    },
  });

  const onHosts = (step: HostStep): Resource =>
    resource(({ before }, stage) => ({
      changes: before(step).map((node) =>
        takeStep(step, node, stage, {
          subject,
          reason: reasons[step](noun),
          restarts: restarts[step],
          disrupts: node && (restarts[step].includes("etcd") ? ["api", "etcd"] : ["api"]),
        }),
      ),
    }));

  const once = (work: ClusterWork, step: Step): Resource => {
    const kind = clusterStepKind(work, step);
    return resource(({ before, id }, stage, state) => ({
      changes: before(step).length > 0 ? [kind(undefined, stage, { subject, ...work.describe(state, id) })] : [],
    }));
  };

  const prepared = resource(({ id }, stage, state): Diff => {
    const now = clusterTime(state);
    const changes: Change[] =
      id === undefined
        ? [makeKeys(undefined, { ...stage, now }, { subject, reason: `each control plane gets the new ${noun}` })]
        : [];
    if (state.hosting) return { changes };
    return { changes, problems: [...leftOutControlPlanes(state, prunes), ...lostProgress(subject, state)] };
  });

  return [
    {
      ...prepared,
      observe: async (state, context) =>
        (isActive(state) && state.api && (await rotation.observe?.(state, context))) || {},
    },
    onHosts("trusted"),
    onHosts("switched"),
    ...(rotation.announce ? [once(rotation.announce, "announced")] : []),
    resource(({ before, id }, _, state) =>
      moveNodes && before("moved").length > 0 ? mergeDiffs([moveNodes(state, id), leftOutWorkers(state, noun)]) : {},
    ),
    once(rotation.settle, "moved"),
    onHosts("dropped"),
    resource((_, stage) => ({
      changes: [finishRotation(undefined, stage, { subject, reason: `nothing uses the old ${noun} any more` })],
    })),
  ];
}
