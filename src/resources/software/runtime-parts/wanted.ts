// Which of containerd, runc, the CNI plugins and Node a host should exchange, and for which releases.
import { posix } from "node:path";
import { partOf, releasesIn, remakeHint } from "../../../artifacts/bundle-file.ts";
import type { RuntimeReleases } from "../../../artifacts/source.ts";
import { pinnedReleases } from "../../../artifacts/upstream.ts";
import type { SourceRequest } from "../../../engine/context.ts";
import { compareVersions, containerdFit, lineOf } from "../../../kubeadm/versions.ts";
import type { ClusterState, ReachedNode } from "../../../state/cluster-state.ts";
import type { Problem } from "../../../state/problem.ts";
import { bundleFor, sourceRequestOf, usesPackages } from "../supply.ts";
import type { InstalledPart, PartUpgrade } from "./facts.ts";
import { containerdProgram, mainPrograms } from "./places.ts";

declare module "../../../state/cluster-state.ts" {
  interface ClusterState {
    /** The file's version of Kubernetes, while `cluster` has one on the way there. */
    readonly finalVersion?: string;
  }
}

export interface RuntimeSupply {
  readonly source: SourceRequest;
  readonly releases: RuntimeReleases;
}

/** Of several bundles, the last step's has the runtime. So that changes once, and before Kubernetes does. */
export function runtimeSupplyOf({ facts, pool }: ReachedNode, state: ClusterState): RuntimeSupply {
  const [bundle, { version: containerd }] = [bundleFor(state, facts, state.finalVersion), pool.runtime];
  const offered: RuntimeReleases = bundle
    ? releasesIn(bundle)
    : usesPackages(state) || state.bundles?.length
      ? {}
      : pinnedReleases;
  return {
    source: { ...sourceRequestOf(state, facts), bundle, containerd },
    releases: { ...offered, containerd: containerd ?? offered.containerd },
  };
}

/** A program that the pool's `files` bring is the user's. */
export const ownPartsOf = ({ facts, pool }: ReachedNode): InstalledPart[] =>
  facts.ownParts.filter(
    ({ part, folder }) => !pool.files.some(({ path }) => path === `${folder}/${mainPrograms[part]}`),
  );

/** keeladm's own parts only go up. `runtime.version` alone takes containerd down, or replaces one of the host's own. */
export function upgradesOf(node: ReachedNode, state: ClusterState): PartUpgrade[] {
  const [{ containerdVersion: from, ownParts }, asked] = [node.facts, node.pool.runtime.version];
  if (ownParts.length === 0 && !asked) return [];
  const [own, { releases }] = [ownPartsOf(node), runtimeSupplyOf(node, state)];
  const raised = own.flatMap(({ part, folder, release }): PartUpgrade[] => {
    const to = part === "containerd" && asked ? undefined : releases[part];
    return to && (!release || compareVersions(release, to) < 0)
      ? [{ part, folder, from: release, to, takesOver: false }]
      : [];
  });
  if (!asked || !from || from === asked) return raised;
  const takesOver = !own.some(({ part }) => part === "containerd");
  return [{ part: "containerd", folder: posix.dirname(containerdProgram), from, to: asked, takesOver }, ...raised];
}

export const containerdAmong = (parts: readonly PartUpgrade[]): PartUpgrade | undefined =>
  parts.find(({ part }) => part === "containerd");

/** Set if a node's containerd is about to be replaced. */
export const comingContainerdOf = (node: ReachedNode, state: ClusterState): string | undefined =>
  containerdAmong(upgradesOf(node, state))?.to;

/** A patch release works with the shims that run. Of any other, containerd promises that only in part. */
export const changesLine = ({ from = "", to }: Pick<PartUpgrade, "from" | "to">): boolean =>
  lineOf(from) !== lineOf(to);

export const goesDownALine = ({ from = "", to }: PartUpgrade): boolean => compareVersions(lineOf(to), lineOf(from)) < 0;

/** From containerd's RELEASES.md: to the next minor version, from 1.6 or 1.7 to 2.0, and between long-term releases. */
export function isTestedByContainerd(upgrade: PartUpgrade): boolean {
  const [from, to] = [lineOf(upgrade.from ?? ""), lineOf(upgrade.to)];
  const next = from.replace(/\d+$/, (minor) => `${Number(minor) + 1}`);
  return [from, next].includes(to) || ["1.6 2.0", "1.7 2.0", "1.7 2.3", "2.0 2.3"].includes(`${from} ${to}`);
}

/** Why a host cannot have its pool's `runtime.version`. */
export function* containerdObstacles(node: ReachedNode, state: ClusterState): Generator<Problem> {
  const [asked, { version }] = [node.pool.runtime.version, state.cluster.kubernetes];
  if (!asked || node.facts.containerdVersion === asked) return;
  const { oldest } = containerdFit(version, asked);
  if (oldest) yield { message: `runtime.version is ${asked}, and Kubernetes ${version} needs ${oldest} or later` };
  const { bundle } = runtimeSupplyOf(node, state).source;
  if (bundle && !partOf(bundle, "file", "containerd", asked))
    yield {
      message: `it needs containerd ${asked}, which ${bundle.path} is not known to hold`,
      hint: remakeHint,
      unsafe: true,
    };
  if (node.pool.files.some(({ path }) => path === containerdProgram))
    yield { message: `the files of pool ${node.pool.name} bring ${containerdProgram}, so runtime.version cannot` };
}
