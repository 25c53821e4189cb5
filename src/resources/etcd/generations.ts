import { writeFiles } from "../../clients/host/files.ts";
import { inCluster, onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { signNotice } from "../../node/generation.ts";
import { nodePaths } from "../../node/paths.ts";
import { hasJoined, type KnownNode } from "../../state/cluster-state.ts";
import { isLeftBehind, runsEtcd } from "../../state/generations.ts";
import { saveNotice } from "../../state/inventory.ts";
import { isListed } from "../../state/observed.ts";
import { isRecordedMachine } from "../../state/recorded-machine.ts";
import { encodeRecord } from "../../stored.ts";
import { fence } from "./fence.ts";

const fenceNode = onHost("fence-node", fence);

/** One that is not in the file and runs its etcd may be in service, with this cluster only a rehearsal of its restore. */
export const fences: Resource = {
  name: "etcd",
  diff(state) {
    const mayFence = (node: KnownNode): boolean =>
      isListed(node) || (isRecordedMachine(node, state.uid) && !runsEtcd(node));
    const reason = "etcd was rebuilt without it; it stops serving for good, and keeps its data";
    return {
      changes: state.nodes
        .filter((node) => isLeftBehind(node, state) && !node.facts?.fenced && mayFence(node))
        .map((node) => fenceNode(node, undefined, { reason })),
    };
  },
};

const announceGeneration = inCluster<{ generation: number; node: string | undefined }>(
  "announce-generation",
  async ({ generation, node }, { controlPlane, hostOf }) => {
    const [key] = await controlPlane.readKeys([kubeadmPaths.serviceAccountKey]);
    const notice = signNotice(generation, key?.content ?? "");
    if (node === undefined) return saveNotice(await controlPlane.api(), notice);
    await writeFiles(await hostOf(node), [{ path: nodePaths.generation, content: encodeRecord(notice) }]);
  },
);

/** From these, a control plane that was away learns that it was left behind. */
export const generationNotices: Resource = {
  name: "etcd",
  diff({ generation, api, listed }) {
    const unaware = listed.filter((node) => hasJoined(node) && (node.facts?.announcedGeneration ?? 0) < generation);
    const reason = "it cannot yet tell an old control plane that etcd was rebuilt";
    return {
      changes: [...((api?.notice?.generation ?? 0) < generation ? [undefined] : []), ...unaware].map((node) =>
        announceGeneration(node, { generation, node: node?.name }, { reason }),
      ),
    };
  },
};
