// Rule 7: the node is the truth. Its record counts only where the host could not tell.
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import type { KnownNode } from "../../state/cluster-state.ts";

/** What runs, or else what would start. */
export const kubeletVersionOf = ({ facts, record }: KnownNode): string | undefined =>
  facts?.kubeletVersions.running ?? facts?.kubeletVersions.installed ?? record?.kubelet.version;

/** The record counts too, since the rest of an upgrade is done only once it names the new version. */
export function hasOtherKubelet({ facts, record }: KnownNode, version: string): boolean {
  const { running, installed } = facts?.kubeletVersions ?? {};
  return [running, installed, record?.kubelet.version].some((found) => found !== undefined && found !== version);
}

export function runsOtherVersion(node: KnownNode, version: string): boolean {
  const controlPlane = node.record?.controlPlane;
  return hasOtherKubelet(node, version) || (controlPlane !== undefined && versionOf(controlPlane) !== version);
}
