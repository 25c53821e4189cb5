import { configuredFlags, derivedFiles, pathsIn, sharedKeyPaths } from "../../kubeadm/control-plane-files.ts";
import { encryptionConfigPath, kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { isMember, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";

// Which of kubeadm's files a node has lost, and can get back. Manifests are repaired with their pods.

const has = ({ facts }: ListedNode, path: string): boolean => facts?.kubernetesFiles.includes(path) ?? false;

/** A control plane that still has a file which all of them share. */
export const donorOf = (path: string, { controlPlanes }: ClusterState): ListedNode | undefined =>
  controlPlanes.filter(isMember).find((node) => has(node, path));

function missingShared(node: ListedNode, { configuration }: ClusterState): string[] {
  // One whose flag has left the file may have been withdrawn on purpose.
  const [running = [], wanted = []] = [node.record?.controlPlane ?? configuration, configuration].map((each) =>
    pathsIn(configuredFlags(each)),
  );
  const named = running.filter((path) => wanted.includes(path));
  const shared = [...sharedKeyPaths, ...named.filter((path) => path.startsWith(`${kubeadmPaths.root}/`))];
  return [...new Set(shared)].filter((path) => !has(node, path));
}

/** Every node keeps a second copy of the CA's certificate, the cluster file gives the API server's settings, and a public key follows from its private one. */
const canBeMade = (path: string, state: ClusterState): boolean =>
  path === kubeadmPaths.ca ||
  state.apiServerFiles.some((file) => file.path === path) ||
  donorOf(path, state) !== undefined ||
  (path === kubeadmPaths.serviceAccountPublicKey && donorOf(kubeadmPaths.serviceAccountKey, state) !== undefined);

/** Those of a member that can be written again. */
export function lostFiles(node: ListedNode, state: ClusterState): string[] {
  const own = isControlPlane(node) ? [...derivedFiles.values()].flat() : [kubeadmPaths.ca];
  return [
    ...(isControlPlane(node) ? missingShared(node, state).filter((path) => canBeMade(path, state)) : []),
    ...[...own, kubeadmPaths.kubeletKubeconfig].filter((path) => !has(node, path)),
    ...(node.record && !node.facts?.record ? [nodePaths.record] : []),
  ];
}

/**
 * With one of these gone from every control plane, a component that restarted would not come back. A CA's key is not
 * among them, since it may be kept elsewhere on purpose.
 */
export function lostKeyProblems(state: ClusterState): Problem[] {
  const isVital = (path: string): boolean =>
    path === encryptionConfigPath || (sharedKeyPaths.includes(path) && !path.endsWith("ca.key"));
  const lost = new Set(state.controlPlanes.filter(isMember).flatMap((node) => missingShared(node, state)));
  return [...lost]
    .filter((path) => isVital(path) && !canBeMade(path, state))
    .map((path) => ({
      message: `no control plane that answers has ${path}, and it cannot be made again`,
      hint: "Copy it to one of them from the folder pki of a backup, which is a plain tar. Restart nothing until then.",
      unsafe: true,
    }));
}
