import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { differences } from "../../kubeadm/differences.ts";
import { hasJoined, isAdopted, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { isReady } from "../../state/observed.ts";
import type { DesiredContainerd } from "../runtime/containerd-changes.ts";
import { reconfigureContainerd } from "../runtime/containerd.ts";
import { firstContainerdConfig } from "./install.ts";
import { desiredContainerdOf, isPoolsContainerd } from "./needs.ts";
import { desiredSoftwareOf } from "./supply.ts";

interface RuntimeRepair {
  readonly desired: DesiredContainerd;
  readonly version: string | undefined;
  /** Set if it has lost its configuration. */
  readonly images: ClusterConfiguration | undefined;
}

const configureRuntime = onHost<RuntimeRepair>("configure-runtime", async (host, { desired, version, images }) =>
  reconfigureContainerd(host, desired, version, images && (await firstContainerdConfig(host, desired, images))),
);

/** The two settings of containerd without which a node that has joined runs no pod. The rest are its owner's. */
export const runtimeSettings: Resource = {
  name: "runtime",
  diff: (state) => ({ changes: reachedNodes(state).flatMap((node) => repairOf(node, state)) }),
};

function repairOf(node: ReachedNode, state: ClusterState): Change[] {
  const [{ facts }, software] = [node, desiredSoftwareOf(node, state)];
  const { containerd, containerdRestartDue, containerdVersion: version } = facts;
  if (!hasJoined(node) || isAdopted(node) || containerd?.damage || isPoolsContainerd(facts, software)) return [];

  const desired = {
    // The kubelet that runs decides, so that a new driver reaches each node's containerd right after its kubelet.
    ...desiredContainerdOf(facts, { ...software, kubelet: node.record?.kubelet ?? software.kubelet }),
    readsRegistries: !containerd && software.readsRegistries,
    usualCniFolder: false,
  };
  if (containerd?.cgroupDriver === desiredContainerdOf(facts, software).cgroupDriver)
    desired.cgroupDriver = containerd.cgroupDriver;
  const { servesKubernetes = true, cgroupDriver = desired.cgroupDriver } = containerd ?? {};
  const values = differences(
    { criPlugin: servesKubernetes, cgroupDriver },
    { criPlugin: true, cgroupDriver: desired.cgroupDriver },
  );
  if (containerd && values.length === 0 && !containerdRestartDue) return [];
  return [
    configureRuntime(
      node,
      { desired, version, images: containerd ? undefined : state.configuration },
      {
        reason: containerd ? "its containerd is not set up for its kubelet" : `it has lost ${containerdConfigPath}`,
        values,
        restarts: ["containerd"],
        disrupts: ["workloads"],
        // A pod cannot move to the other driver's cgroups.
        drains: cgroupDriver !== desired.cgroupDriver && isReady(node.kube),
      },
    ),
  ];
}
