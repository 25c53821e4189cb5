import { containerdConfigPath } from "../../artifacts/runtime-files.ts";
import { run } from "../../clients/host/run.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { describeDifference, differences, type Difference } from "../../kubeadm/differences.ts";
import { nodePaths } from "../../node/paths.ts";
import {
  hasJoined,
  isAdopted,
  reachedNodes,
  type ClusterState,
  type ListedNode,
  type ReachedNode,
} from "../../state/cluster-state.ts";
import { isControlPlane, isReady } from "../../state/observed.ts";
import type { DesiredContainerd } from "../runtime/containerd-changes.ts";
import { keysOf } from "../runtime/containerd-documents.ts";
import { reconfigureContainerd, type Reconfiguration } from "../runtime/containerd.ts";
import { keepingComponents } from "../runtime/keep-components.ts";
import { settingDifferences } from "../runtime/own-settings.ts";
import { firstContainerdConfig, prepareAnew } from "./install.ts";
import { desiredContainerdOf, isEmpty, isPoolsContainerd, runsForeignContainerd } from "./needs.ts";
import type { Obstacle } from "./obstacles.ts";
import { comingContainerdOf } from "./runtime-parts/wanted.ts";
import { desiredSoftwareOf } from "./supply.ts";

interface RuntimeChange extends Omit<Reconfiguration, "first"> {
  /** Set if it has lost its configuration. */
  readonly images?: ClusterConfiguration | undefined;
  /** It is new, and may have been sent images where containerd will no longer look. */
  readonly losesImages?: boolean;
  readonly awaitsComponents?: boolean;
}

const configureRuntime = onHost<RuntimeChange>(
  "configure-runtime",
  async (host, { images, losesImages, awaitsComponents, ...wanted }, { timeout }) => {
    if (losesImages) {
      await prepareAnew(host);
      await run(host, ["rm", "-rf", nodePaths.loadedImages]);
    }
    const first = images && (await firstContainerdConfig(host, wanted.desired, images));
    const reconfigure = (): Promise<void> => reconfigureContainerd(host, { ...wanted, first });
    await (awaitsComponents ? keepingComponents(host, timeout, reconfigure) : reconfigure());
  },
);

const byTheFile = "its containerd differs from runtime.configuration";
const hasSettings = ({ pool }: ListedNode): boolean => keysOf(pool.runtime.configuration).length > 0;

const settingsDue = ({ facts, pool }: ReachedNode): Difference[] =>
  settingDifferences(
    facts.containerd?.values ?? {},
    facts.containerd ? facts.writtenSettings : [],
    pool.runtime.configuration,
  );

/** A setting may name one of them, and containerd would not start without it. */
const lacksPoolFiles = ({ facts, pool }: ReachedNode): boolean =>
  pool.files.some(({ path }) => !facts.placed.entries.some((entry) => entry.path === path));

/**
 * Keeps `runtime.configuration`, and the two settings without which a node that has joined runs no pod. The rest of
 * containerd's are its owner's.
 */
export const runtimeSettings: Resource = {
  name: "runtime",
  diff: (state) => ({
    changes: reachedNodes(state).flatMap((node) => {
      if (hasJoined(node)) return changeOfJoined(node, state, comingContainerdOf(node, state) ? "repairs" : "all");
      // This only shows it in the plan. Once the files are there, it is one of `firstSettingsOf`.
      return lacksPoolFiles(node) ? changeOfNew(node, state) : [];
    }),
  }),
};

/** A new node gets them before its images, since they may say where those go. */
export const firstSettingsOf = (node: ReachedNode, state: ClusterState): Change[] =>
  lacksPoolFiles(node) || comingContainerdOf(node, state) ? [] : changeOfNew(node, state);

/** They wait for another containerd, since only that may know them. */
export function settingsAfterUpgradeOf(node: ReachedNode, state: ClusterState): Change[] {
  if (!hasJoined(node)) return lacksPoolFiles(node) ? [] : changeOfNew(node, state);
  return settingsDue(node).length > 0 ? changeOfJoined(node, state, "all") : [];
}

export const expectedSettingsOf = (node: ListedNode): Change[] =>
  hasSettings(node) ? [configureRuntime.expected(node)] : [];

function changeOfNew(node: ReachedNode, state: ClusterState): Change[] {
  if (hasJoined(node)) return [];
  const [{ facts, pool }, software, values] = [node, desiredSoftwareOf(node, state), settingsDue(node)];
  if (values.length === 0 || !isEmpty(facts, software) || isPoolsContainerd(facts, software)) return [];
  const losesImages = values.some(({ path }) => path === "root");
  return [
    configureRuntime(
      node,
      {
        desired: desiredContainerdOf(facts, software),
        version: facts.containerdVersion,
        losesImages,
        configuration: pool.runtime.configuration,
      },
      { reason: byTheFile, values, restarts: runsForeignContainerd(facts) ? ["containerd"] : [] },
    ),
  ];
}

function desiredOfJoined(node: ReachedNode, state: ClusterState): DesiredContainerd {
  const [{ facts }, software] = [node, desiredSoftwareOf(node, state)];
  const { containerd } = facts;
  const desired = {
    // The kubelet that runs decides, so that a new driver reaches each node's containerd right after its kubelet.
    ...desiredContainerdOf(facts, { ...software, kubelet: node.record?.kubelet ?? software.kubelet }),
    readsRegistries: !containerd && software.readsRegistries,
    usualCniFolder: false,
  };
  const keepsDriver = isAdopted(node) || containerd?.cgroupDriver === desiredContainerdOf(facts, software).cgroupDriver;
  return containerd && keepsDriver ? { ...desired, cgroupDriver: containerd.cgroupDriver } : desired;
}

function changeOfJoined(node: ReachedNode, state: ClusterState, scope: "all" | "repairs"): Change[] {
  const { containerd, containerdRestartDue, containerdVersion: version } = node.facts;
  if (containerd?.damage || isPoolsContainerd(node.facts, desiredSoftwareOf(node, state))) return [];
  const [desired, settings] = [desiredOfJoined(node, state), scope === "all" ? settingsDue(node) : []];
  if (isAdopted(node) && (!containerd || (settings.length === 0 && !containerdRestartDue))) return [];

  const { servesKubernetes = true, cgroupDriver = desired.cgroupDriver } = containerd ?? {};
  const repairs = differences(
    { criPlugin: servesKubernetes, cgroupDriver },
    { criPlugin: true, cgroupDriver: desired.cgroupDriver },
  );
  const values = [...repairs, ...settings];
  if (containerd && values.length === 0 && !containerdRestartDue) return [];
  const isRepair = !containerd || repairs.length > 0 || settings.length === 0;
  const reason = isRepair ? "its containerd is not set up for its kubelet" : byTheFile;
  // A repair may be what brings the components back, and so cannot wait for a healthy control plane.
  const awaitsComponents = isControlPlane(node) && !isRepair;
  return [
    configureRuntime(
      node,
      {
        desired,
        version,
        images: containerd ? undefined : state.configuration,
        awaitsComponents,
        configuration: scope === "all" ? node.pool.runtime.configuration : undefined,
      },
      {
        reason: containerd ? reason : `it has lost ${containerdConfigPath}`,
        values,
        restarts: ["containerd"],
        disrupts: awaitsComponents ? ["workloads", "api", "etcd"] : ["workloads"],
        // A pod cannot move to the other driver's cgroups.
        drains: cgroupDriver !== desired.cgroupDriver && isReady(node.kube),
      },
    ),
  ];
}

const usualFolders = new Map([
  ["root", '"/var/lib/containerd"'],
  ["state", '"/run/containerd"'],
]);

/** Why a host cannot be given its pool's `runtime.configuration`. */
export function* settingObstacles(node: ReachedNode, state: ClusterState): Generator<Obstacle> {
  const [{ containerd }, due] = [node.facts, settingsDue(node)];
  if (due.length === 0 && !hasSettings(node)) return;
  if (isPoolsContainerd(node.facts, desiredSoftwareOf(node, state))) {
    if (hasSettings(node))
      yield { message: `the files of pool ${node.pool.name} configure containerd, so runtime.configuration cannot` };
    return;
  }
  if (!hasJoined(node)) return;
  if (containerd?.damage)
    yield { message: `${containerdConfigPath} or a file that it imports is not TOML, at ${containerd.damage}` };
  else if (!containerd && isAdopted(node))
    yield {
      message: `it has no ${containerdConfigPath} to hold runtime.configuration`,
      hint: "Write one there with `containerd config default`.",
    };
  else if (containerd)
    for (const difference of due) {
      const usual = usualFolders.get(difference.path);
      if (usual && (difference.from ?? usual) !== (difference.to ?? usual))
        yield {
          message: `its containerd would lose its images or its containers by ${describeDifference(difference)}`,
          hint: "Give the setting to a new pool, and move the host there by pruning it and adding it again.",
        };
    }
}
