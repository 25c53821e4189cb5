// The resources of a hosted control plane, for their places in the order of work.
import type { Resource, Resources } from "../../engine/resource.ts";
import { differences } from "../../kubeadm/differences.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { hostedNamespace, hostedObjects, leftOverObjects } from "./deploy.ts";
import { hostedResource } from "./hosted-state.ts";
import { hostedMembers, surplusMembers } from "./members.ts";
import type { DesiredHosting } from "./objects/wanted.ts";
import { hostedSecretsKey } from "./pki/encryption.ts";
import { hostedCertificates, hostedKeys } from "./pki/resource.ts";
import { hostedEtcdRestarts, hostedRollouts } from "./rollouts.ts";
import { hostedRoutes } from "./routes.ts";
import { stoppedControlPlane } from "./stop.ts";
import { hostedUpgradeSnapshot, isUpgrading } from "./upkeep.ts";

/** A new control plane starts while the workers are prepared, and a full etcd may need more room before anything else can be done. */
const comesEarly = ({ hosting, etcd = [] }: ClusterState): boolean =>
  !hosting?.pods.some(({ part }) => part === "etcd") || etcd.some(({ fault }) => fault === "NOSPACE");

const only = (isNow: (state: ClusterState) => boolean, { name, diff }: Resource): Resource => ({
  name,
  diff: (state, hasRun) => (isNow(state) ? diff(state, hasRun) : {}),
});

const templates = (desired: DesiredHosting, isNow: (state: ClusterState) => boolean = () => true): Resources => [
  [only(isNow, hostedObjects(desired, "etcd")), only(isNow, hostedObjects(desired, "api"))],
  only(isNow, hostedEtcdRestarts(desired)),
];

/** Before any host is changed. */
export const hostedFoundation = (desired: DesiredHosting, newUid: string): Resources => [
  stoppedControlPlane,
  hostedNamespace,
  hostedKeys(desired, newUid),
  hostedSecretsKey,
  hostedCertificates,
  ...templates(desired, comesEarly),
];

/** Once every host has a new version's programs. */
export const hostedControlPlane = (desired: DesiredHosting): Resources => [
  only(isUpgrading, hostedObjects(desired, "upkeep")),
  hostedUpgradeSnapshot,
  ...templates(desired, (state) => !comesEarly(state)),
  hostedRoutes,
  hostedMembers(desired),
  hostedRollouts(desired, "api"),
  surplusMembers(desired),
];

/** Once the API answers. Controllers that start sooner take its CPU, and then wait seconds to ask for their leases again. */
export const hostedControllers = (desired: DesiredHosting, ...beside: Resource[]): Resources => [
  [
    ...beside,
    hostedObjects(desired, "controllers"),
    only((state) => !isUpgrading(state), hostedObjects(desired, "upkeep")),
  ],
  hostedRollouts(desired, "controllers"),
  leftOverObjects(desired),
];

/** `rotate` restarts the pods by their templates, and must not carry out other edits of the file with that. */
const settled = hostedResource("control-plane", ({ record, configuration, hosted }) => {
  const isSettled =
    differences(record.configuration, configuration).length === 0 &&
    [record.size, Object.keys(record.volumes).length].every((count) => count === hosted.replicas);
  const message = "the control plane is not as the file says";
  return { problems: isSettled ? [] : [{ message, hint: "Run `keeladm apply` first.", unsafe: true }] };
});

/** They come before a rotation's steps, so that every pod has taken up one step's keys before the next is taken. */
export const hostedForRotation = (desired: DesiredHosting): Resources => [
  settled,
  hostedCertificates,
  ...templates(desired),
  hostedRollouts(desired, "api"),
  ...hostedControllers(desired),
];
