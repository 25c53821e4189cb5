import { awaitNode } from "../../clients/kube/await-node.ts";
import type { NodeSummary } from "../../clients/kube/objects.ts";
import { inCluster } from "../../engine/change.ts";
import { setLabelsAndTaints, type Labelling } from "../membership/records.ts";
import { rollOutTo } from "./ask-agent.ts";

/** All of it goes through the API. The node's agent does the work on the host. */
export const updateSelfJoined = inCluster<Labelling & { readonly version: string; readonly rollsOut: boolean }>(
  "update-self-joined",
  async (update, context) => {
    const [api, { name, version }] = [await context.controlPlane.api(), update];
    if (update.rollsOut) await rollOutTo(api, name, context.signal);
    const obstacle = (now: NodeSummary): string | undefined =>
      now.version === version ? now.notReady : `its kubelet still reports ${now.version}`;
    await awaitNode(api, name, obstacle, context.timeout);
    await setLabelsAndTaints(update, context);
  },
);
