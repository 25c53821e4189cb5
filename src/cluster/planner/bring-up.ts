import { hasQuorum, majorityOf } from "../../clients/etcd/quorum.ts";
import { servingControlPlanes, type Situation } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type Stage } from "../action.ts";
import { silence } from "../safety/creation.ts";
import { foundersAmong } from "../safety/founders.ts";
import { controlPlanesToMend, updateControlPlanes } from "./control-plane.ts";
import type { Part } from "./intent.ts";
import { prepareUpgrade } from "./upgrade.ts";

/** Starts the founders. With no API, it also mends the control planes that were left half changed, and no others. */
export function bringUpApi(situation: Situation): Part {
  const { api, etcd = [], apiFailure = "no control plane serves it" } = situation;
  const founding = foundersAmong(situation).map((node) => action("start-control-plane", node, "it founds the cluster"));
  if (api || situation.unfounded) return { stages: withOneApiFirst(situation, founding) };

  const unmended = controlPlanesToMend(situation);
  const staging = unmended.length > 0 ? prepareUpgrade(situation) : [];
  const { stages: mending, problems } = updateControlPlanes(situation, unmended);
  const waiting: Stage =
    founding.length > 0 ? [] : [action("await-api", undefined, `the API does not answer: ${apiFailure}`)];
  if (hasQuorum(etcd)) return { stages: [...staging, ...mending, founding, waiting], problems };
  // With no quorum, none of them can become healthy without the others.
  return { stages: [...staging, [...mending.flat(), ...founding], waiting], problems: lostQuorumProblems(situation) };
}

/**
 * etcd starts on all founders at once, but while it is empty only one API server does. Several would fight over each of
 * the hundreds of default objects, and take longer than one and then the rest.
 */
function withOneApiFirst(situation: Situation, founding: Stage): Stage[] {
  const isEmpty = situation.unfounded && !foundersAmong(situation).some(({ facts }) => facts?.hasEtcdData);
  if (!isEmpty) return [founding];
  return [founding.map((step, index) => (index === 0 ? step : { ...step, kind: "start-etcd" })), founding.slice(1)];
}

function lostQuorumProblems(situation: Situation): Problem[] {
  const { etcd, controlPlanes, founders } = situation;
  const serving = servingControlPlanes(situation);
  const unformed = serving.length > 0 && serving.every(({ state }) => state === "founder");
  const likelyVoters = unformed
    ? founders
    : controlPlanes.filter(({ state, record }) => state === "unknown" || state === "founder" || record);
  const voters = (etcd?.filter(({ learner }) => !learner) ?? likelyVoters).length;
  if (serving.length >= majorityOf(voters)) return [];

  const problem = unformed
    ? {
        message: `etcd cannot form: only ${serving.length} of its ${voters} founders can start`,
        hint: "Bring the others back, or start anew after `keeladm destroy`.",
      }
    : {
        message: `etcd has lost its quorum: ${serving.length} of ${voters || controlPlanes.length} control planes still have their data`,
        hint: "Bring the others back. If they are lost, `keeladm recover --from NODE` rebuilds etcd from one that is left, and `keeladm restore` from a backup.",
      };
  return [...controlPlanes.filter(({ failure }) => failure).map(silence), { ...problem, unsafe: true }];
}
