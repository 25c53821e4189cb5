// A restored Node names the server that it had when the backup was taken. A cloud controller would delete it for that.
import { awaitNode } from "../../clients/kube/await-node.ts";
import { nodePath, nodesPath, type Node } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { isMember } from "../../state/cluster-state.ts";
import { uninitialisedTaint } from "../../state/observed.ts";

interface Renewal {
  readonly name: string;
  readonly providerID: string;
  /** So that the cloud controller labels it with its new zone. */
  readonly isNewToCloud: boolean;
}

/** The ID cannot be changed, so the Node is made anew. It keeps its pods' range, its labels and its taints. */
const renewNode = inCluster<Renewal>("renew-node", async ({ name, providerID, isNewToCloud }, context) => {
  const api = await context.controlPlane.api();
  const old = await api.get<Node>(nodePath(name));
  // Without a Node, its kubelet is told to register again.
  if (!old || old.spec.providerID === providerID) return;
  const [{ labels, annotations }, { taints = [] }] = [old.metadata, old.spec];
  const others = taints.filter(({ key }) => key !== uninitialisedTaint.key);
  const spec = { ...old.spec, providerID, taints: isNewToCloud ? [...others, uninitialisedTaint] : taints };
  await api.delete(nodePath(name));
  await api.send({ method: "POST", path: nodesPath, body: { metadata: { name, labels, annotations }, spec } });
  await awaitNode(api, name, ({ address }) => (address ? undefined : "its kubelet has not reported"), context.timeout);
});

/** A cloud controller may write the same server's ID with a region or a zone in it. */
function isOtherMachine(current: string, wanted: string): boolean {
  const [a = [], b = []] = [current, wanted].map((id) => id.split("/"));
  return a[0] === b[0] && a.at(-1) !== b.at(-1);
}

export const providerIds: Resource = {
  name: "node",
  diff: ({ listed, cluster }) => ({
    changes: listed.filter(isMember).flatMap((node) => {
      const [from, to] = [node.kube?.providerID, node.machine.providerID];
      if (!from || !to || !isOtherMachine(from, to)) return [];
      const renewal = {
        name: node.name,
        providerID: to,
        isNewToCloud: cluster.openstack.cloudController !== undefined,
      };
      const values = [{ path: "provider ID", from, to }];
      return renewNode(node, renewal, { reason: "its Node names another machine", values });
    }),
  }),
};
