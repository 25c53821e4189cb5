import { RefusedError } from "../../errors.ts";
import { TimeoutError, waitUntilClear } from "../../wait.ts";
import type { Resource } from "./resources.ts";
import { nodesGroupOf } from "./security-groups.ts";
import { everythingIn, survey, type Survey } from "./survey.ts";
import { parts } from "./tags.ts";
import { ownerTagFor, type Work } from "./work.ts";

const rivalSeconds = 30;

/**
 * No name is unique in Neutron, so of two runs that begin one cluster at once, the cloud turns neither away. Each makes the
 * nodes' security group alone, and then looks. At least one sees the other. It yields if that has gone on or has the lower
 * UID, and otherwise waits to see which the other does.
 */
export async function claimCluster(work: Work): Promise<Survey> {
  const { cloud, cluster, uid, signal } = work;
  const { name } = nodesGroupOf(cluster);
  const security_group = { name, description: ownerTagFor(work, parts.nodes) };
  const { id } = await cloud.create<Resource>("network", "security-groups", { security_group });
  let [found, lost]: [Survey | undefined, boolean] = [undefined, false];
  const undecided = async (): Promise<string | undefined> => {
    found = await survey(cloud, cluster);
    const rivals = everythingIn(found).filter(({ tag }) => tag.uid !== uid);
    lost = rivals.some(({ tag }) => tag.uid < uid || tag.part !== parts.nodes);
    return rivals.length > 0 && !lost ? "it has not yielded" : undefined;
  };
  await waitUntilClear(undecided, { what: "another run", seconds: rivalSeconds, signal }).catch((error: unknown) => {
    if (!(error instanceof TimeoutError)) throw error;
    lost = true;
  });
  if (found && !lost) return found;
  await cloud.delete("network", `security-groups/${id}`);
  throw new RefusedError(`another run has just begun to create ${cluster.name} in this project`, {
    hint: "Let it finish, and then apply again.",
  });
}
