import { untestedVersionWarnings } from "../../kubeadm/versions.ts";
import { mustJoin, type KnownNode, type Situation } from "../../state/cluster-state.ts";
import { describeProblem, type Problem } from "../../state/problem.ts";
import type { Stage } from "../action.ts";
import { clockProblems, preflight } from "../preflight.ts";
import { runtimeWarnings } from "../runtime-problems.ts";
import { creationProblems, silence } from "../safety/creation.ts";
import { foundersAmong, foundingProblems } from "../safety/founders.ts";
import { cloneProblems, identityProblems } from "../safety/identity.ts";
import { isLargeRemoval, pruneProblems, takeoverProblems } from "../safety/inventory.ts";
import { planAddons, type AddonPlan } from "./addons.ts";
import { bringUpApi } from "./bring-up.ts";
import { configureCluster, fixedSettingProblems } from "./cluster-settings.ts";
import { controlPlanesToMend, updateControlPlanes } from "./control-plane.ts";
import { afterJoinOf, afterRepairOf, removeStaleMembers } from "./etcd-members.ts";
import { planExposure } from "./exposure.ts";
import { updateFiles } from "./files.ts";
import { announceGeneration, fenceLeftBehind, forgetNodes } from "./generations.ts";
import { joinNodes, recordBeforeRejoining } from "./grow.ts";
import { isLeftAlone, machineProblems, prepareHosts, startMachines } from "./hosts.ts";
import type { Intent, Part } from "./intent.ts";
import { awaitReady, updateKubelets } from "./kubelets.ts";
import { lostKeyProblems, restoreLostFiles } from "./lost-files.ts";
import { isRevivedByRepair, registerAgain, renewDueCertificates, repairHosts } from "./repair.ts";
import { planSelfJoin } from "./self-joined.ts";
import { isDeadControlPlane, pruneNodes } from "./shrink.ts";
import { prepareUpgrade, upgradeProblems } from "./upgrade.ts";

export interface ClusterPlan {
  /** Only the first is certain. The rest is what follows if it does as expected, and is planned anew after it. */
  readonly stages: readonly Stage[];
  /** Any of these stops the run before its next change. */
  readonly problems: readonly Problem[];
  /** Hosts that are passed over. The rest goes ahead, and the run then fails. */
  readonly unreachable: readonly Problem[];
  readonly warnings: readonly string[];
  readonly largeRemoval: boolean;
}

/** Decides what to do. It is pure, and the same for a new cluster as for one that has run for years. */
export function planCluster(situation: Situation, intent: Intent): ClusterPlan {
  const pruned = intent.prune ? situation.departed : [];
  const kept = intent.prune ? [] : situation.departed.filter(({ name }) => !intent.forget?.includes(name));
  const addons = planAddons(situation, intent);
  const selfJoin = planSelfJoin(situation, intent);
  const exposure = planExposure(situation, intent);
  // A stopped machine may hold anything, so nothing else can be decided until it runs.
  const parts: Part[] = situation.listed.some(({ machine }) => machine.state === "stopped")
    ? [
        {
          stages: [startMachines(situation)],
          problems: [...identityProblems(situation), ...machineProblems(situation)],
        },
      ]
    : [...partsOf(situation, intent, pruned, addons), selfJoin, exposure];
  // Two parts may meet the same obstacle.
  const found = parts.flatMap((part) => part.problems ?? []);
  const problems = [...new Map(found.map((problem) => [describeProblem(problem), problem])).values()];
  return {
    stages: problems.length > 0 ? [] : parts.flatMap(({ stages }) => stages).filter((stage) => stage.length > 0),
    problems,
    unreachable: [
      ...(situation.unfounded
        ? []
        : situation.listed.filter((node) => node.failure ?? isLeftAlone(node, situation)).map(silence)),
      ...exposure.unreachable,
    ],
    warnings: [
      ...untestedVersionWarnings(situation.cluster.kubernetes.version),
      ...kept.map(({ name }) => `${name} is no longer in the file; \`keeladm apply --prune\` removes it`),
      ...runtimeWarnings(situation),
      ...addons.warnings,
      ...selfJoin.warnings,
      ...exposure.warnings,
      ...(situation.listed.some(mustJoin) ? [] : clockProblems(situation).map(describeProblem)),
    ],
    largeRemoval: isLargeRemoval(situation, pruned) || addons.destroysData,
  };
}

function partsOf(situation: Situation, intent: Intent, pruned: readonly KnownNode[], addons: AddonPlan): Part[] {
  const dead = pruned.filter((node) => isDeadControlPlane(node, situation));
  const forgotten = situation.departed.filter(({ name }) => intent.forget?.includes(name));
  const onHosts: Part = {
    problems: [
      ...identityProblems(situation),
      ...cloneProblems(situation),
      ...machineProblems(situation),
      ...lostKeyProblems(situation),
      ...creationProblems(situation),
      ...foundingProblems(situation),
      ...preflight(situation),
      ...fixedSettingProblems(situation),
      ...upgradeProblems(situation, [...dead, ...forgotten]),
      ...takeoverProblems(situation),
      ...pruneProblems(situation, pruned),
      ...addons.problems,
    ],
    stages: [
      startMachines(situation),
      fenceLeftBehind(situation),
      restoreLostFiles(situation),
      ...prepareHosts(situation, intent),
      ...updateFiles(situation, intent),
      ...repairHosts(situation),
    ],
  };
  const parts = [onHosts, bringUpApi(situation)];
  const living = pruned.filter((node) => !isDeadControlPlane(node, situation));
  // What etcd looks like before all founders run says nothing of what it will allow afterwards.
  if (foundersAmong(situation).length > 0)
    return [...parts, ...throughApi(situation, { dead, living, forgotten }, addons).map(({ stages }) => ({ stages }))];
  return situation.api ? [...parts, ...throughApi(situation, { dead, living, forgotten }, addons)] : parts;
}

/** Each part is judged by etcd's members as the parts before it will leave them. */
function throughApi(
  situation: Situation,
  { dead, living, forgotten }: Record<"dead" | "living" | "forgotten", readonly KnownNode[]>,
  addons: AddonPlan,
): Part[] {
  const repaired = afterRepairOf(situation.controlPlanes.filter(isRevivedByRepair), situation.etcd ?? []);
  const withoutDead = pruneNodes(situation, dead, repaired);
  const withoutStale = removeStaleMembers(situation, withoutDead.members);
  const mended = afterRepairOf(controlPlanesToMend(situation), withoutStale.members);
  const grown = afterJoinOf(situation.controlPlanes.filter(mustJoin), mended);
  // A worker needs none of a new cluster's add-ons to join.
  const isNew = !situation.api?.record && !situation.cluster.adopted;
  return [
    { stages: [announceGeneration(situation), forgetNodes(forgotten), recordBeforeRejoining(situation)] },
    withoutDead,
    withoutStale,
    { stages: prepareUpgrade(situation) },
    updateControlPlanes({ ...situation, etcd: situation.etcd && withoutStale.members }),
    { stages: [registerAgain(situation), isNew ? [] : configureCluster(situation)] },
    joinNodes(situation, mended, isNew ? configureCluster(situation) : []),
    addons.network,
    updateKubelets({ ...situation, etcd: situation.etcd && grown }),
    { stages: [...renewDueCertificates(situation), awaitReady(situation)] },
    addons.others,
    pruneNodes(situation, living, grown),
  ];
}
