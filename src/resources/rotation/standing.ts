import { isMember, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { steps, type Progress, type RotatedKey, type Step } from "./progress.ts";
import type { Rotation } from "./rotation.ts";

/** How far a rotation has come. */
export interface Standing {
  readonly members: readonly ListedNode[];
  /** Missing until every control plane has the same new keys. */
  readonly id: string | undefined;
  /** The control planes that have yet to take a step. A hosted one is no node. */
  readonly before: (step: Step) => (ListedNode | undefined)[];
}

export function progressOf(key: RotatedKey, { controlPlanes, hosting }: ClusterState): (Progress | undefined)[] {
  if (hosting) return [hosting.store?.record.rotations?.[key]];
  return controlPlanes.filter(isMember).map(({ facts }) => facts?.rotations?.[key]);
}

export const isUnderWay = (rotation: Rotation, state: ClusterState): boolean =>
  progressOf(rotation.key, state).some(Boolean);

export function standingOf(rotation: Rotation, state: ClusterState): Standing {
  const [members, all] = [state.controlPlanes.filter(isMember), progressOf(rotation.key, state)];
  const furthest = all.find((progress) => progress && progress.step !== "prepared");
  const id = furthest?.id ?? (all.every((progress) => progress?.id === all[0]?.id) ? all[0]?.id : undefined);
  // Once any has gone further, one with no record has had it removed at the end.
  const rankOf = (index: number): number => (id === undefined ? -1 : steps.indexOf(all[index]?.step ?? "dropped"));
  const holders = state.hosting ? [undefined] : members;
  return { members, id, before: (step) => holders.filter((_, index) => rankOf(index) < steps.indexOf(step)) };
}
