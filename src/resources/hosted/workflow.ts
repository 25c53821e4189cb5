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
import { hostedUpgradeSnapshot } from "./upkeep.ts";

/** A new control plane starts while the workers are prepared, and a full etcd may need more room before anything else can be done. */
const comesEarly = ({ hosting, etcd = [] }: ClusterState): boolean =>
  !hosting?.pods.some(({ part }) => part === "etcd") || etcd.some(({ fault }) => fault === "NOSPACE");

const only = (isNow: (state: ClusterState) => boolean, resources: readonly Resource[]): Resource[] =>
  resources.map(({ name, diff }) => ({ name, diff: (state, hasRun) => (isNow(state) ? diff(state, hasRun) : {}) }));

const templates = (desired: DesiredHosting): Resource[] => [hostedObjects(desired), hostedEtcdRestarts(desired)];

/** Before any host is changed. */
export const hostedFoundation = (desired: DesiredHosting, newUid: string): Resources => [
  stoppedControlPlane,
  hostedNamespace,
  hostedKeys(newUid),
  hostedSecretsKey,
  hostedCertificates,
  ...only(comesEarly, templates(desired)),
];

/** Once every host has a new version's programs. */
export const hostedControlPlane = (desired: DesiredHosting): Resources => [
  hostedUpgradeSnapshot,
  ...only((state) => !comesEarly(state), templates(desired)),
  hostedRoutes,
  hostedMembers(desired),
  hostedRollouts(desired, "api"),
  surplusMembers(desired),
];

/** Once the API answers. */
export const hostedControllers = (desired: DesiredHosting): Resources => [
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
