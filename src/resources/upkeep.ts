// The desired states of the commands that look after a running cluster.
import { cordons, type DrainPolicy } from "../engine/drains.ts";
import { check, type Resources, type Workflow } from "../engine/resource.ts";
import { silenceAmong } from "../state/cluster-state.ts";
import { notCreated } from "../state/problem.ts";
import { answeringApi } from "./control-plane/availability.ts";
import { previewedEdits } from "./control-plane/edits.ts";
import { unfinishedRestarts } from "./control-plane/restarts.ts";
import { defragmentedMembers } from "./etcd/space.ts";
import type { DesiredHosting } from "./hosted/objects/wanted.ts";
import { hostedForRotation } from "./hosted/workflow.ts";
import { identityProblems } from "./machine/identity.ts";
import { drainedNode, uncordonedNode } from "./reboot/by-hand.ts";
import { finishedReboots, rebootRequest, wasRequested } from "./reboot/request.ts";
import {
  patches,
  possibleReboots,
  reboots,
  returningNodes,
  staleOncePatched,
  type Maintenance,
} from "./reboot/resource.ts";
import type { RotatedKey } from "./rotation/progress.ts";
import { requestedRotation } from "./rotation/rotations.ts";

const ownCluster = check("machine", identityProblems, ({ unfounded, controlPlanes, cluster }) => {
  const silent = silenceAmong(controlPlanes);
  return unfounded ? (silent.length > 0 ? silent : [notCreated(cluster)]) : [];
});

const runningCluster = [ownCluster, unfinishedRestarts, answeringApi];

export type Request = Omit<Maintenance, "cause">;

/** `now` is when the run began. */
export function rebootWorkflow(request: Request, now: number): Workflow {
  const maintenance = { ...request, cause: wasRequested };
  const list = rebootRequest(request, now);
  return {
    resources: [...runningCluster, returningNodes(maintenance), list, cordons, reboots(maintenance), finishedReboots],
  };
}

const rebootsFor = (maintenance: Maintenance): Resources => [
  ...runningCluster,
  returningNodes(maintenance),
  cordons,
  reboots(maintenance),
];

export const requiredRebootsWorkflow = (request: Request): Workflow => ({
  resources: rebootsFor({ ...request, cause: ({ staleness }) => staleness }),
});

export const patchWorkflow = (request: Request): Workflow => ({
  resources: [...rebootsFor({ ...request, cause: staleOncePatched }), patches(request), possibleReboots(request)],
});

export const drainWorkflow = (node: string, policy: DrainPolicy): Workflow => ({
  resources: [...runningCluster, drainedNode(node, policy)],
});

export const uncordonWorkflow = (node: string): Workflow => ({ resources: [...runningCluster, uncordonedNode(node)] });

export const rotationWorkflow = (key: RotatedKey, desired: DesiredHosting = { contents: new Map() }): Workflow => ({
  resources: [...runningCluster, previewedEdits(), ...hostedForRotation(desired), ...requestedRotation(key)],
});

export const defragWorkflow: Workflow = { resources: [ownCluster, defragmentedMembers] };
