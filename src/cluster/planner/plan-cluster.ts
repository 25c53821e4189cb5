import { hasQuorum, majorityOf } from "../../kube/quorum.ts";
import { action, type Stage } from "../action.ts";
import { clockProblems, preflight } from "../preflight.ts";
import { describeProblem, type Problem } from "../problem.ts";
import { creationProblems, silence } from "../safety/creation.ts";
import { foundersAmong, foundingProblems } from "../safety/founders.ts";
import { identityProblems } from "../safety/identity.ts";
import { isLargeRemoval, pruneProblems, takeoverProblems } from "../safety/inventory.ts";
import { mustJoin, servingControlPlanes, type Situation } from "../situation.ts";
import { configureCluster, fixedSettingProblems, mendControlPlanes, updateControlPlanes } from "./control-plane.ts";
import { joinNodes } from "./grow.ts";
import { prepareHosts, startFounders, startMachines } from "./hosts.ts";
import type { Intent, Part } from "./intent.ts";
import { awaitReady, updateKubelets } from "./kubelets.ts";
import { renewDueCertificates, repairHosts } from "./repair.ts";
import { isDeadControlPlane, nodesToPrune, pruneNodes, removeStaleMembers } from "./shrink.ts";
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
  const parts = situation.listed.some(({ machine }) => machine.state === "stopped")
    ? [{ stages: [startMachines(situation)] }]
    : partsOf(situation, intent);
  const problems = parts.flatMap((part: Part) => part.problems ?? []);
  const pruned = nodesToPrune(situation, intent);
  const kept = situation.departed.filter((node) => !pruned.includes(node));
  return {
    stages: problems.length > 0 ? [] : parts.flatMap(({ stages }) => stages).filter((stage) => stage.length > 0),
    problems,
    unreachable: situation.unfounded ? [] : situation.listed.filter(({ failure }) => failure).map(silence),
    warnings: [
      ...kept.map(({ name }) => `${name} is no longer in the file; \`keeladm apply --prune\` removes it`),
      ...(situation.listed.some(mustJoin) ? [] : clockProblems(situation).map(describeProblem)),
    ],
    largeRemoval: isLargeRemoval(situation, pruned),
  };
}

function partsOf(situation: Situation, intent: Intent): Part[] {
  const pruned = nodesToPrune(situation, intent);
  const dead = pruned.filter((node) => isDeadControlPlane(node, situation));
  const beforeApi: Part = {
    problems: [
      ...identityProblems(situation),
      ...creationProblems(situation),
      ...foundingProblems(situation),
      ...preflight(situation),
      ...fixedSettingProblems(situation),
      ...upgradeProblems(situation, dead),
      ...takeoverProblems(situation),
      ...pruneProblems(situation, pruned),
    ],
    stages: [
      startMachines(situation),
      ...prepareHosts(situation, intent),
      ...repairHosts(situation),
      startFounders(situation),
    ],
  };
  const founding = foundersAmong(situation).length > 0;
  if (!situation.api && !founding) return [beforeApi, bringBackApi(situation)];

  const stale = removeStaleMembers(situation);
  const early = pruneNodes(situation, dead, stale.members);
  const newcomers = situation.controlPlanes
    .filter(mustJoin)
    .map(({ name, address = "" }) => ({ id: name, name, address, learner: false, healthy: true, leader: false }));
  const rest: Part[] = [
    stale,
    early,
    { stages: prepareUpgrade(situation) },
    updateControlPlanes({ ...situation, etcd: situation.etcd && early.members }),
    { stages: [configureCluster(situation)] },
    joinNodes(situation, early.members),
    { stages: [...updateKubelets(situation), ...renewDueCertificates(situation), awaitReady(situation)] },
    pruneNodes(
      situation,
      pruned.filter((node) => !dead.includes(node)),
      [...early.members, ...newcomers],
    ),
  ];
  // What etcd looks like before all founders run says nothing of what it will allow afterwards.
  return [beforeApi, ...(founding ? rest.map(({ stages }) => ({ stages })) : rest)];
}

function bringBackApi(situation: Situation): Part {
  const { etcd, apiFailure = "no control plane serves it", controlPlanes } = situation;
  const serving = servingControlPlanes(situation).length;
  const voters =
    etcd?.filter(({ learner }) => !learner).length ?? controlPlanes.filter(({ state }) => state !== "empty").length;
  if (situation.unfounded || (etcd && hasQuorum(etcd)) || serving >= majorityOf(voters)) {
    return {
      stages: [
        mendControlPlanes(situation),
        [action("await-api", undefined, `the API does not answer: ${apiFailure}`)],
      ],
    };
  }
  const hint =
    "Bring the others back. If they are lost, `keeladm recover --from NODE` rebuilds etcd from one that is left, and `keeladm restore` from a backup.";
  const silent = controlPlanes.filter(({ failure }) => failure).map(silence);
  return {
    stages: [],
    problems: [
      ...silent,
      {
        message: `etcd has lost its quorum: ${serving} of ${voters} control planes still have their data`,
        hint,
        unsafe: true,
      },
    ],
  };
}
