import { writeFiles } from "../../clients/host/files.ts";
import { withBootstrapToken } from "../../clients/kube/bootstrap-token.ts";
import { nodePath } from "../../clients/kube/objects.ts";
import { RefusedError } from "../../errors.ts";
import { encryptionFlag, hasEncryptionFlag } from "../../kubeadm/encryption.ts";
import { ports } from "../../kubeadm/paths.ts";
import { readManifests } from "../../node/static-pods.ts";
import { joinArguments, joinFiles, runToJoin } from "../../resources/membership/join.ts";
import { provideNamedFiles, readNamedFiles, type NamedFile } from "../../resources/pki/named-files.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import { saveEntry } from "../../state/inventory.ts";
import { authorityOf, isControlPlane } from "../../state/observed.ts";
import { entryFor } from "../safety/inventory.ts";
import { apiOf, keyHolder, targetOf, type ActionContext } from "./context.ts";
import { controlPlaneFiles, pendingRecordFile, readSharedKeys, registrationOf } from "./kubeadm-files.ts";
import { labelNode } from "./label-node.ts";

export async function joinNode(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, host } = await targetOf(context);
  const [api, gateway] = [await apiOf(context), keyHolder(situation)];
  const named = isControlPlane(node) ? await namedFilesOf(context) : [];
  // First, so that a host whose join fails can still be pruned.
  await saveEntry(api, entryFor(node));
  // kubeadm refuses to join while the Node of an earlier life still counts as Ready.
  if (node.kube) await api.delete(nodePath(node.name));

  await provideNamedFiles(host, named);
  const forControlPlane = isControlPlane(node)
    ? [...(await readSharedKeys(session, situation)), ...controlPlaneFiles(situation, node, [])]
    : [];
  const endpoint = situation.configuration.controlPlaneEndpoint ?? joinHostPort(gateway.address ?? "", ports.api);
  await withBootstrapToken(api, gateway.facts?.time ?? Date.now(), async (token) => {
    const invitation = { endpoint, ca: authorityOf(gateway) ?? "", token };
    await writeFiles(host, [
      ...forControlPlane,
      pendingRecordFile(situation, node),
      ...joinFiles(situation.cluster.kubernetes.version, registrationOf(situation, node), invitation),
    ]);
    await runToJoin(host, joinArguments, session.kubeadmOptions(node), session.signal);
  });
  await labelNode(context);
}

async function namedFilesOf({ session, situation }: ActionContext): Promise<NamedFile[]> {
  const donor = keyHolder(situation);
  const host = await session.host(donor);
  const files = await readNamedFiles(host, await readManifests(host));
  if (files.some(({ encryptsSecrets }) => encryptsSecrets) && !hasEncryptionFlag(situation.configuration))
    throw new RefusedError(
      `--${encryptionFlag} was set by hand on ${donor.name}, so a new API server could read no Secret`,
      {
        hint: "Add the flag and its volume to kubernetes.apiServer in the file.",
      },
    );
  return files;
}
