import { writeFiles } from "../../host/files.ts";
import { withBootstrapToken } from "../../kube/bootstrap-token.ts";
import { renderKubeconfig } from "../../kube/kubeconfig.ts";
import { nodePath } from "../../kube/objects.ts";
import { joinConfiguration } from "../../kubeadm/node-configuration.ts";
import { ports } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { saveEntry } from "../inventory.ts";
import { authorityOf, isControlPlane } from "../observed.ts";
import { entryFor } from "../safety/inventory.ts";
import { apiOf, keyHolder, targetOf, type ActionContext } from "./context.ts";
import {
  controlPlaneFiles,
  kubeletPatchFile,
  pendingRecordFile,
  readSharedKeys,
  registrationOf,
} from "./kubeadm-files.ts";
import { labelNode } from "./label-node.ts";
import { runToJoin } from "./run-to-join.ts";

const discoveryPath = `${nodePaths.runtime}/discovery.conf`;
const configPath = `${nodePaths.runtime}/join.conf`;

export async function joinNode(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const target = await targetOf(context);
  const { node, host } = target;
  const [api, gateway] = [await apiOf(context), keyHolder(situation)];
  // First, so that a host whose join fails can still be pruned.
  await saveEntry(api, entryFor(node));
  // kubeadm refuses to join while the Node of an earlier life still counts as Ready.
  if (node.kube) await api.delete(nodePath(node.name));

  const forControlPlane = isControlPlane(node)
    ? [...(await readSharedKeys(session, situation)), ...controlPlaneFiles(situation, node, [])]
    : [];
  const endpoint = situation.configuration.controlPlaneEndpoint ?? joinHostPort(gateway.address ?? "", ports.api);
  await withBootstrapToken(api, gateway.facts?.time ?? Date.now(), async (token) => {
    const login = {
      name: "kubernetes",
      userName: "joining",
      server: `https://${endpoint}`,
      ca: authorityOf(gateway) ?? "",
      user: { token },
    };
    await writeFiles(host, [
      ...forControlPlane,
      kubeletPatchFile(node),
      pendingRecordFile(situation, node),
      { path: discoveryPath, content: renderKubeconfig(login) },
      {
        path: configPath,
        content: joinConfiguration(situation.cluster.kubernetes.version, registrationOf(node), { file: discoveryPath }),
      },
    ]);
    await runToJoin(context, target, ["join", `--config=${configPath}`]);
  });
  await labelNode(context);
}
