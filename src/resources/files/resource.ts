import { onHost, type Change, type Disruption } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { awaitHealthy, healthChecks } from "../../node/components.ts";
import type { Probe } from "../../node/probes.ts";
import { hasJoined, isReached, isUnseen, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { keepingComponents } from "../runtime/keep-components.ts";
import { componentRestarts, isComponentOn, restartForFiles, type ComponentRestarts } from "./component-restarts.ts";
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

interface Placement {
  readonly files: readonly PlacedFile[];
  readonly awaitsKubelet: boolean;
  readonly awaitsComponents: boolean;
  readonly inPods: ComponentRestarts;
}

const placePoolFiles = onHost<Placement>("place-files", async (host, placement, { timeout }) => {
  const { files, awaitsKubelet, awaitsComponents, inPods } = placement;
  const place = (): Promise<void> => placeFiles(host, files, () => restartForFiles(host, inPods, timeout));
  await (awaitsComponents ? keepingComponents(host, timeout, place) : place());
  if (awaitsKubelet) await awaitHealthy(host, ["kubelet"], timeout);
});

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
  const units = hasJoined(node) ? restarted.filter((unit) => !isComponentOn(node, unit)) : [];
  const inPods = componentRestarts(node, written);
  const { names: components, isResumed } = inPods;
  const removes = withdrawn.length > 0;
  const awaitsKubelet = units.length > 0 && facts.activeUnits.includes("kubelet.service");
  // Where etcd is down, the file may be what brings it back, and so cannot wait for a healthy control plane.
  const awaitsComponents =
    units.includes("containerd.service") &&
    isControlPlane(node) &&
    facts.listeningPorts.includes(healthChecks.etcd.port);
  const disrupts: Disruption[] = [
    ...(awaitsComponents || components.includes("etcd") ? (["etcd"] as const) : []),
    ...(awaitsComponents || components.length > 0 ? (["api"] as const) : []),
    ...(hasJoined(node) && (removes || units.length > 0) ? (["workloads"] as const) : []),
  ];
  const description = {
    reason: reasons.join("; "),
    restarts: [...new Set([...units, ...components, ...(isResumed ? ["kubelet.service"] : [])])],
    removes,
    disrupts: disrupts.length > 0 ? disrupts : undefined,
    // It goes first, so that a file which breaks a component breaks no second one.
    ...(isResumed && { urgent: true, etcd: components.includes("etcd") ? ("revives" as const) : undefined }),
  };
  return [placePoolFiles(node, { files, awaitsKubelet, awaitsComponents, inPods }, description)];
}
