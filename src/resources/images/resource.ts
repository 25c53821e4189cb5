import { privateArtifact } from "../../artifacts/source.ts";
import type { Streamed } from "../../clients/host/files.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { shortList } from "../../short-list.ts";
import { hasJoined, isReached, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { silence } from "../../state/observed.ts";
import { notCreated, type Problem } from "../../state/problem.ts";
import { selfJoinedNodes } from "../../state/self-joined.ts";
import { importImage, tagImage } from "../runtime/images.ts";
import type { ArchivedImage } from "./archive.ts";

export interface ImageArchive {
  readonly content: Streamed;
  readonly gzip: boolean;
  readonly images: readonly ArchivedImage[];
}

const loadImage = onHost<ImageArchive>("load-image", async (host, { content, gzip, images }) => {
  await importImage(host, privateArtifact(content), { gzip });
  for (const { name, importedAs } of images) if (name !== importedAs) await tagImage(host, importedAs, name);
});

/** On the nodes of `pools`, which must be the file's. */
export const loadedImages = (archive: ImageArchive, pools: readonly string[]): Resource => ({
  name: "images",
  diff(state) {
    const chosen = state.listed.filter(({ pool }) => pools.includes(pool.name));
    const [nodes, silent] = [chosen.filter(isReached).filter(hasJoined), chosen.filter(({ facts }) => !facts)];
    const outside = chosen.filter((node) => node.facts && !hasJoined(node)).map(({ name }) => name);
    if (state.unfounded && state.controlPlanes.every(({ membership }) => membership === "empty"))
      return { problems: [notCreated(state.cluster)] };
    const reason = `imports ${shortList([...new Set(archive.images.map(({ name }) => name))])}`;
    return {
      // A name says nothing of what is behind it, and containerd stores no layer twice.
      changes: nodes.map((node) => loadImage(node, archive, { reason, once: true })),
      problems: nodes.flatMap((node) => platformProblems(node, archive)),
      unreachable: silent.map(silence),
      warnings: [
        ...(outside.length > 0 ? [`these hosts have not joined, and get no image: ${shortList(outside)}`] : []),
        ...selfJoinWarnings(state, pools),
        ...archive.images.flatMap(({ name }) =>
          name.endsWith(":latest") ? `a pod pulls ${name} anew unless it has imagePullPolicy: IfNotPresent` : [],
        ),
      ],
    };
  },
});

function platformProblems({ name: host, facts }: ReachedNode, { images }: ImageArchive): Problem[] {
  const own = `linux/${facts.architecture}`;
  const unfit = images.find(({ platforms }) => !platforms.includes(own));
  if (!unfit) return [];
  const hint = `Build or pull it with --platform ${own}, or choose other nodes with --pool.`;
  return [{ host, message: `it is ${own}, but ${unfit.name} is for ${unfit.platforms.join(", ")}`, hint }];
}

function selfJoinWarnings(state: ClusterState, pools: readonly string[]): string[] {
  const joined = selfJoinedNodes(state);
  return state.cluster.pools
    .filter(({ name, selfJoin }) => selfJoin && pools.includes(name))
    .map((pool) => {
      const names = joined.flatMap((node) => (node.pool === pool ? node.kube.name : []));
      const which = names.length > 0 ? ` (${shortList(names)})` : "";
      return `SSH does not reach the self-joined nodes of the pool ${pool.name}${which}; they need the image in a registry`;
    });
}
