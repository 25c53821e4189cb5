import { randomBytes } from "node:crypto";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { onHost } from "../../engine/change.ts";
import type { ControlPlaneClient } from "../../engine/control-plane.ts";
import type { Resource } from "../../engine/resource.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { sharedKeyPaths } from "../../kubeadm/control-plane-files.ts";
import { encryptionConfiguration, encryptsSecrets } from "../../kubeadm/encryption.ts";
import { encryptionConfigPath, kubeadmPaths } from "../../kubeadm/paths.ts";
import { controlPlaneFiles, kubeletPatchFile, withKeyModes, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile, type Founding } from "../../node/records.ts";
import { setAsideFunctions } from "../../node/set-aside.ts";
import type { ClusterState, ListedNode } from "../../state/cluster-state.ts";
import { foundersAmong } from "../../state/founders.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import createKeysText from "./create-keys.sh";

const createKeysScript = shell(
  createKeysText,
  { pki_dir: kubeadmPaths.pki, kubeadm_config: nodePaths.kubeadmConfig, shared_keys: sharedKeyPaths },
  setAsideFunctions,
);

/** The list of founders is written after the keys, so a host that has the list has them all. */
const createKeys = onHost<{ kubeadm: KubeadmSettings; founding: Founding }>(
  "create-keys",
  async (host, { kubeadm, founding }) => {
    await writeFiles(host, [...controlPlaneFiles(kubeadm, []), kubeletPatchFile(kubeadm.registration)]);
    await run(host, exclusively(script(createKeysScript)));
    await writeFiles(host, [
      { path: encryptionConfigPath, content: encryptionConfiguration(randomBytes(32)) },
      recordFile("founding", founding),
    ]);
  },
);

const shareKeys = onHost<{ configuration: ClusterConfiguration; founding: Founding }>(
  "share-keys",
  async (host, { configuration, founding }, { controlPlane }) =>
    writeFiles(host, [...(await readSharedKeys(controlPlane, configuration)), recordFile("founding", founding)]),
);

/**
 * The keys go from one control plane to another through this process's memory, and are never stored in the cluster. That
 * for Secrets goes along wherever there is one, since a creation may be resumed with a file that newly asks for it.
 */
export async function readSharedKeys(
  controlPlane: ControlPlaneClient,
  configuration: ClusterConfiguration,
): Promise<HostFile[]> {
  const files = encryptsSecrets(configuration)
    ? await controlPlane.readKeys([...sharedKeyPaths, encryptionConfigPath])
    : await controlPlane.readKeys(sharedKeyPaths, [encryptionConfigPath]);
  return withKeyModes(files);
}

/** The founder that makes the keys, if none has them, and those that must be given them. */
function keylessFounders(state: ClusterState): { maker: ListedNode | undefined; takers: ListedNode[] } {
  const founders = state.unfounded ? foundersAmong(state) : [];
  const takers = founders.filter(({ membership }) => membership !== "founder");
  return { maker: takers.length === founders.length ? takers.shift() : undefined, takers };
}

export const clusterKeys: Resource = {
  name: "pki",
  diff(state) {
    const { maker } = keylessFounders(state);
    if (!maker) return {};
    const input = {
      kubeadm: kubeadmSettingsOf(state, maker),
      founding: { founders: state.founders, safeguards: state.safeguards },
    };
    return { changes: [createKeys(maker, input, { reason: "the cluster has no keys yet" })] };
  },
};

export const foundersKeys: Resource = {
  name: "pki",
  diff(state) {
    const { configuration, founders, safeguards, generation: etcdGeneration } = state;
    const input = { configuration, founding: { founders, etcdGeneration, safeguards } };
    const reason = "it founds the cluster, and lacks its keys";
    return { changes: keylessFounders(state).takers.map((node) => shareKeys(node, input, { reason })) };
  },
};
