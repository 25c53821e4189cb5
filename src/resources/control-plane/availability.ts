import { hasQuorum, majorityOf } from "../../clients/etcd/quorum.ts";
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError, messageOf } from "../../errors.ts";
import { explainCrashes, readCrashes } from "../../node/failure-causes.ts";
import { findKeyHolder, servingControlPlanes, type ClusterState } from "../../state/cluster-state.ts";
import { foundersAmong } from "../../state/founders.ts";
import { silence } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { waitUntilClear } from "../../wait.ts";

const awaitApi = inCluster<string | undefined>("await-api", async (holder, { controlPlane, hostOf, timeout }) => {
  try {
    await waitUntilClear(() => controlPlane.apiFailure(), { ...timeout, what: "the API", intervalMs: 1000 });
  } catch (error) {
    const causes = holder === undefined ? [] : explainCrashes(await readCrashes(await hostOf(holder)));
    throw new KeeladmError([messageOf(error), ...(causes.length > 0 ? [`on ${holder}:`] : []), ...causes].join("\n"), {
      cause: error,
    });
  }
});

/** All that follows this in a list goes through the API, or through one that founders are about to start. */
export const answeringApi: Resource = {
  name: "control-plane",
  diff(state) {
    const { api, unfounded, etcd = [], apiFailure = "no control plane serves it" } = state;
    if (api) return {};
    if (state.hosting && unfounded) return {};
    const problems = unfounded || state.hosting || hasQuorum(etcd) ? [] : lostQuorumProblems(state);
    if (foundersAmong(state).length > 0) return { problems };
    const wait = awaitApi(undefined, findKeyHolder(state)?.name, {
      reason: `the API does not answer: ${apiFailure}`,
      waits: true,
    });
    return { changes: [wait], problems, planRestOnce: "the API answers" };
  },
};

function lostQuorumProblems(state: ClusterState): Problem[] {
  const { etcd, controlPlanes, founders } = state;
  const serving = servingControlPlanes(state);
  const unformed = serving.length > 0 && serving.every(({ membership }) => membership === "founder");
  const likelyVoters = unformed
    ? founders
    : controlPlanes.filter(({ membership, record }) => membership === "unknown" || membership === "founder" || record);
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
