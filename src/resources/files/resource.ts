import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { awaitHealthy } from "../../node/components.ts";
import type { Probe } from "../../node/probes.ts";
import { hasJoined, isReached, isUnseen, type ReachedNode } from "../../state/cluster-state.ts";
import {
  fileChanges,
  listPlacedScript,
  parsePlaced,
  placeFiles,
  type Placed,
  type PlacedFile,
} from "./placed-files.ts";
import { filesOn, noContents, type PoolContents } from "./pool-contents.ts";

/** By the pool's name. */
export type ContentsByPool = ReadonlyMap<string, PoolContents>;

declare module "../../node/facts.ts" {
  interface Facts {
    readonly placed: Placed;
  }
}

export const filesProbe: Probe = {
  commands: { placed: listPlacedScript },
  parse: (text, label) => ({ placed: parsePlaced(text("placed"), label) }),
};

const placePoolFiles = onHost<{ files: readonly PlacedFile[]; awaitsKubelet: boolean }>(
  "place-files",
  async (host, { files, awaitsKubelet }, { timeout }) => {
    await placeFiles(host, files);
    if (awaitsKubelet) await awaitHealthy(host, ["kubelet"], timeout);
  },
);

/**
 * The pools' `files`. A node that is new gets them before anything runs on it. The others get them later and in turn, so
 * that a file which breaks a unit stops the run before it has reached every node.
 */
export const poolFiles = (contents: ContentsByPool, nodes: "new" | "joined"): Resource => ({
  name: "files",
  diff: ({ listed }) => ({
    changes: listed
      .filter((node) => hasJoined(node) === (nodes === "joined"))
      .flatMap((node) => {
        const own = contents.get(node.pool.name) ?? noContents;
        if (isReached(node)) return placementOf(node, own);
        return isUnseen(node) && (own.proxy ?? own.files.length > 0) ? placePoolFiles.expected(node) : [];
      }),
  }),
});

function placementOf(node: ReachedNode, contents: PoolContents): Change[] {
  const { facts, address, secondAddress } = node;
  const files = filesOn(contents, facts.networks, [address, secondAddress]);
  const { written, withdrawn, restarted } = fileChanges(files, facts.placed);
  const reasons = Object.entries({ writes: written, withdraws: withdrawn }).flatMap(([verb, entries]) =>
    entries.length > 0 ? `${verb} ${entries.map(({ path }) => path).join(", ")}` : [],
  );
  if (reasons.length === 0) return [];
  const [restarts, removes] = [hasJoined(node) ? restarted : [], withdrawn.length > 0];
  const awaitsKubelet = restarts.length > 0 && facts.activeUnits.includes("kubelet.service");
  const disrupts = hasJoined(node) && (removes || restarts.length > 0) ? (["workloads"] as const) : undefined;
  return [placePoolFiles(node, { files, awaitsKubelet }, { reason: reasons.join("; "), restarts, removes, disrupts })];
}
