import { randomBytes } from "node:crypto";
import { writeFiles } from "../../clients/host/files.ts";
import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { encryptionConfiguration } from "../../kubeadm/encryption.ts";
import { encryptionConfigPath, kubeadmPaths, sharedKeyNames } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { copyKeysAside } from "../../node/set-aside.ts";
import { kubeletPatchFile } from "../../resources/kubelet/rewrite.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { controlPlaneFiles, registrationOf } from "./kubeadm-files.ts";

// Only the shared keys are kept: the rest name this node, and the file may change before it starts.
const createScript = `
${copyKeysAside("creation")}
rm -rf ${kubeadmPaths.pki}
kubeadm init phase certs all --config ${nodePaths.kubeadmConfig} >/dev/null
find ${kubeadmPaths.pki} -type f ${sharedKeyNames.map((name) => `! -path ${kubeadmPaths.pki}/${name}`).join(" ")} -delete
sync ${kubeadmPaths.pki}/{,etcd/}*`;

/** The list of founders is written after the keys, so a host that has the list has them all. */
export async function createKeys(context: ActionContext): Promise<void> {
  const { situation } = context;
  const { node, host } = await targetOf(context);
  await writeFiles(host, [
    ...controlPlaneFiles(situation, node, []),
    kubeletPatchFile(registrationOf(situation, node)),
  ]);
  await run(host, exclusively(script(createScript)));
  await writeFiles(host, [
    { path: encryptionConfigPath, content: encryptionConfiguration(randomBytes(32)) },
    recordFile("founding", { founders: situation.founders }),
  ]);
}
