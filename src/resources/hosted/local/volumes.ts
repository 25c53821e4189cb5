// Volumes for a cluster on this machine. A provisioner's image may be out of reach, so each node has a stock of empty folders.
import { randomBytes } from "node:crypto";
import { run } from "../../../clients/host/run.ts";
import type { KubeObject, Manifest } from "../../../clients/kube/objects.ts";
import { onHost } from "../../../engine/change.ts";
import type { Resource } from "../../../engine/resource.ts";
import { mostReplicas } from "../../../spec/hosted.ts";
import { reachedNodes } from "../../../state/cluster-state.ts";

export const localStorageClass = "keeladm-local";

const [volumesPath, folder, nodeLabel] = ["/api/v1/persistentvolumes", "/var/lib/keeladm-volumes", "keeladm/volume-on"];
/** Enough for any one cluster, with its snapshots and a member that is replaced. */
const stock = mostReplicas + 2;

interface Volume {
  readonly name: string;
  readonly node: string | undefined;
  readonly phase: string | undefined;
}

declare module "../../../state/cluster-state.ts" {
  interface ClusterState {
    readonly stockedVolumes?: readonly Volume[];
  }
}

const storageClass: Manifest = {
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: { name: localStorageClass },
  provisioner: "kubernetes.io/no-provisioner",
  volumeBindingMode: "WaitForFirstConsumer",
};

const volumeOn = (node: string, name: string): Manifest => ({
  apiVersion: "v1",
  kind: "PersistentVolume",
  metadata: { name, labels: { [nodeLabel]: node } },
  spec: {
    storageClassName: localStorageClass,
    accessModes: ["ReadWriteOnce"],
    // Nothing holds a folder to its size.
    capacity: { storage: "1Ti" },
    local: { path: `${folder}/${name}` },
    nodeAffinity: {
      required: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] }],
      },
    },
  },
});

const restock = onHost<{ node: string; released: readonly string[]; lacking: number }>(
  "stock-volumes",
  async (host, { node, released, lacking }, { controlPlane }) => {
    const api = await controlPlane.api();
    for (const name of released) {
      await run(host, ["rm", "-rf", "--", `${folder}/${name}`]);
      await api.delete(`${volumesPath}/${name}`);
    }
    const names = Array.from({ length: lacking }, () => `${localStorageClass}-${randomBytes(5).toString("hex")}`);
    await run(host, ["install", "-d", "-m", "700", folder, ...names.map((name) => `${folder}/${name}`)]);
    for (const object of [storageClass, ...names.map((name) => volumeOn(node, name))]) await api.apply(object);
  },
);

/** A volume whose claim was deleted goes with its folder, as under a provisioner. */
export const stockedVolumes: Resource = {
  name: "hosting",
  async observe({ api }, { controlPlane }) {
    if (!api) return {};
    const pick = ({ metadata, status }: KubeObject & { status?: { phase?: string } }): Volume => ({
      name: metadata.name,
      node: metadata.deletionTimestamp ? undefined : metadata.labels?.[nodeLabel],
      phase: status?.phase,
    });
    return {
      stockedVolumes: (await (await controlPlane.api()).list(volumesPath, pick, { labelSelector: nodeLabel })).items,
    };
  },
  diff: (state) => ({
    changes: reachedNodes(state)
      .filter(({ pool }) => pool.taints.length === 0)
      .flatMap((node) => {
        const own = (state.stockedVolumes ?? []).filter((volume) => volume.node === node.name);
        const released = own.filter(({ phase }) => phase === "Released").map(({ name }) => name);
        const lacking = Math.max(
          0,
          stock - own.filter(({ phase }) => phase !== "Released" && phase !== "Bound").length,
        );
        const reason = "it keeps empty volumes in stock, and deletes those whose claims are gone";
        return released.length + lacking > 0 ? restock(node, { node: node.name, released, lacking }, { reason }) : [];
      }),
  }),
};
