import type { Resource } from "../../engine/resource.ts";
import { caRotation } from "./ca.ts";
import { nodeAuthorities } from "./node-ca.ts";
import { unsettledProblems } from "./obstacles.ts";
import type { RotatedKey } from "./progress.ts";
import { rotationSteps } from "./resource.ts";
import type { Rotation } from "./rotation.ts";
import { secretsKeyRotation } from "./secrets-key.ts";
import { serviceAccountRotation } from "./service-account-key.ts";
import { isUnderWay } from "./standing.ts";

const rotations: Readonly<Record<RotatedKey, Rotation>> = {
  ca: caRotation,
  "service-account-key": serviceAccountRotation,
  "secrets-key": secretsKeyRotation,
};

/** `apply` begins none. It finishes those that were cut short, since no control plane can join in the middle of one. */
export const unfinishedRotations = (prunes: boolean): Resource[] => [
  ...Object.values(rotations).flatMap((rotation) => rotationSteps(rotation, { prunes })),
  nodeAuthorities,
];

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** The run has been asked for a rotation, and has not yet seen it under way. */
    readonly beginsRotation?: boolean;
  }
}

/** Begins a rotation, unless one of that key is under way, and finishes it. */
export function requestedRotation(key: RotatedKey): Resource[] {
  const rotation = rotations[key];
  let hasBegun = false;
  const request: Resource = {
    name: "pki",
    observe: async (state) => ({ beginsRotation: !(hasBegun ||= isUnderWay(rotation, state)) }),
    diff: (state) => ({
      problems: state.beginsRotation ? [...unsettledProblems(state), ...rotation.problems(state)] : [],
    }),
  };
  return [request, ...rotationSteps(rotation, { isAsked: ({ beginsRotation = false }) => beginsRotation })];
}
