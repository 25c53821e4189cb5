// Why a rotation does not go on: it would leave someone out.
import type { Diff } from "../../engine/resource.ts";
import { isMember, silenceAmong, type ClusterState } from "../../state/cluster-state.ts";
import { isReady, silence } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { folderOf, type RotatedKey } from "./progress.ts";

const hint =
  "Every control plane must take part. One that cannot is turned off and taken out of the file, with `keeladm apply --prune`.";
const refusal = (host: string, message: string): Problem => ({ host, message, hint, unsafe: true });

/** An API server that is left out would refuse the new key, or go on accepting the old. So would one that comes back. */
export function leftOutControlPlanes({ controlPlanes, api, etcd = [] }: ClusterState, prunes: boolean): Problem[] {
  const serving = (api?.nodes ?? []).filter((kube) => kube.controlPlane && isReady(kube));
  const staying = etcd.filter(
    ({ address, healthy }) => (healthy || !prunes) && !controlPlanes.some((node) => node.address === address),
  );
  const unlisted = new Set([...serving, ...staying].map(({ name }) => name));
  for (const { name } of controlPlanes) unlisted.delete(name);
  return [
    ...silenceAmong(controlPlanes).map((problem) => ({ ...problem, hint, unsafe: true })),
    ...[...unlisted].map((name) => refusal(name, "this control plane is not in the file")),
  ];
}

/** All have a record before any takes a step, and none loses it before all have taken the last. */
export function lostProgress(key: RotatedKey, { controlPlanes }: ClusterState): Problem[] {
  const members = controlPlanes.filter(isMember);
  const taken = members.flatMap(({ facts }) => facts?.rotations?.[key]?.step ?? []);
  if (["prepared", "dropped"].some((end) => taken.every((step) => step === end))) return [];
  return members
    .filter(({ facts }) => !facts?.rotations?.[key])
    .map(({ name }) => refusal(name, `it has lost ${folderOf(key)}, so nothing tells which keys it uses`));
}

/** One that is down has no pods to lose. */
export function leftOutWorkers({ workers }: ClusterState, noun: string): Diff {
  const silent = workers.filter(({ membership }) => membership === "unknown");
  return {
    problems: silent
      .filter(({ kube }) => isReady(kube))
      .map((node) => ({
        ...silence(node),
        hint: `Its Node is Ready, and would be locked out without the new ${noun}. Repair SSH to it, or turn it off.`,
        unsafe: true,
      })),
    warnings: silent
      .filter(({ kube }) => !isReady(kube))
      .map(({ name }) => `${name} is down, and misses the new ${noun}; run \`keeladm apply\` when it is back`),
  };
}
