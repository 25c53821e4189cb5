import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { awaitNode } from "../../clients/kube/await-node.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { awaitHealthy } from "../../node/components.ts";
import { isMember, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { unitsOf } from "./managed-files.ts";

const startScript = `
systemctl enable --quiet "$@"
systemctl restart "$@"`;

interface Start {
  readonly units: readonly string[];
  /** The Node that must appear. */
  readonly registers?: string;
}

const startServices = onHost<Start>("start-services", async (host, { units, registers }, { controlPlane, timeout }) => {
  await run(host, exclusively(script(startScript, ...units)));
  await awaitHealthy(host, ["kubelet"], timeout);
  if (registers !== undefined) await awaitNode(await controlPlane.api(), registers, () => undefined, timeout);
});

const stoppedUnits = ({ role, facts }: ListedNode, { cluster }: ClusterState): string[] =>
  unitsOf(cluster, role).filter((unit) => !facts?.activeUnits.includes(unit));

/** It needs no API, and may be what keeps the API away. */
export const stoppedServices: Resource = {
  name: "services",
  diff: (state) => ({
    changes: state.listed.filter(isMember).flatMap((node) => {
      const units = stoppedUnits(node, state);
      const revives =
        isControlPlane(node) && units.some((unit) => ["containerd.service", "kubelet.service"].includes(unit));
      const description = {
        reason: `not running: ${units.join(", ")}`,
        etcd: revives ? ("revives" as const) : undefined,
      };
      return units.length > 0 ? startServices(node, { units }, description) : [];
    }),
  }),
};

/** A kubelet registers only when it starts. It needs its way to the API, so this follows the repairs of that. */
export const deletedNodes: Resource = {
  name: "kubelet",
  diff: (state) => ({
    changes: state.listed
      .filter((node) => state.api && isMember(node) && !node.kube && stoppedUnits(node, state).length === 0)
      .map((node) =>
        startServices(
          node,
          { units: ["kubelet.service"], registers: node.name },
          { reason: "its Node was deleted, and the kubelet must register again" },
        ),
      ),
  }),
};
