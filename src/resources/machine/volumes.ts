// The PersistentVolumes whose only copy is on one node's own disk, as those of `storage.local` are.
import type { KubeObject } from "../../clients/kube/objects.ts";
import type { Resource } from "../../engine/resource.ts";
import { groupBy } from "../../group-by.ts";
import type { ClusterState, KnownNode } from "../../state/cluster-state.ts";

export const volumesPath = "/api/v1/persistentvolumes";

interface Requirement {
  readonly operator: string;
  readonly values?: readonly string[];
}

interface Term {
  readonly matchExpressions?: readonly Requirement[];
  readonly matchFields?: readonly Requirement[];
}

interface PersistentVolume extends KubeObject {
  readonly spec: {
    readonly claimRef?: { readonly namespace: string; readonly name: string };
    readonly nodeAffinity?: { readonly required?: { readonly nodeSelectorTerms: readonly Term[] } };
  };
}

interface PinnedVolume {
  /** The one value that a node's name or label must have. */
  readonly pinnedTo: string;
  readonly claim: string;
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** By `pinnedTo`. They are read only where a node has left the file, or its machine is to be replaced. */
    readonly pinnedVolumes?: ReadonlyMap<string, readonly PinnedVolume[]>;
  }
}

/** Whatever the key, since each CSI driver has a label of its own for the node's name. */
const pinsOf = ({ matchExpressions = [], matchFields = [] }: Term): string[] =>
  [...matchExpressions, ...matchFields].flatMap(({ operator, values = [] }) =>
    operator === "In" && values.length === 1 ? values : [],
  );

/** One that was never claimed holds nothing. */
function pinsOfVolume({ spec: { claimRef, nodeAffinity } }: PersistentVolume): PinnedVolume[] {
  if (!claimRef) return [];
  const [first, ...others] = (nodeAffinity?.required?.nodeSelectorTerms ?? []).map(pinsOf);
  return [...new Set(first)]
    .filter((value) => others.every((pins) => pins.includes(value)))
    .map((pinnedTo) => ({ pinnedTo, claim: `${claimRef.namespace}/${claimRef.name}` }));
}

export const observeVolumes: NonNullable<Resource["observe"]> = async ({ api, departed, listed }, { controlPlane }) => {
  const mayGo = ({ machine }: KnownNode): unknown =>
    machine.outdated ?? machine.successor ?? machine.state === "failed";
  if (!api || (departed.length === 0 && !listed.some(mayGo))) return {};
  const { items } = await (await controlPlane.api()).list(volumesPath, pinsOfVolume);
  return { pinnedVolumes: groupBy(items.flat(), ({ pinnedTo }) => pinnedTo) };
};

/** As a plan names them. */
export function volumesOn({ name, kube }: KnownNode, { pinnedVolumes }: ClusterState): string[] {
  const names = new Set([name, kube?.labels["kubernetes.io/hostname"] ?? name]);
  const claims = [...names].flatMap((each) => pinnedVolumes?.get(each) ?? []).map(({ claim }) => claim);
  return [...new Set(claims)].map((claim) => `the volume of ${claim}`);
}
