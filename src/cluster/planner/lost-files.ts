import { configuredFlags, derivedFiles, pathsIn, sharedKeyPaths } from "../../kubeadm/control-plane-files.ts";
import { encryptionConfigPath, kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import type { ListedNode, Situation } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type Stage } from "../action.ts";

// Rule 8: a lost file is written again, and nothing else is touched for it. Manifests are mended with their pods.

export const [serviceAccountKey, serviceAccountPublicKey] = [
  `${kubeadmPaths.pki}/sa.key`,
  `${kubeadmPaths.pki}/sa.pub`,
];

const has = ({ facts }: ListedNode, path: string): boolean => facts?.kubernetesFiles.includes(path) ?? false;
const members = (nodes: readonly ListedNode[]): ListedNode[] => nodes.filter(({ state }) => state === "member");

/** A control plane that still has a file which all of them share. */
export const donorOf = (path: string, { controlPlanes }: Situation): ListedNode | undefined =>
  members(controlPlanes).find((node) => has(node, path));

function missingShared(node: ListedNode, { configuration }: Situation): string[] {
  // One whose flag has left the file may have been withdrawn on purpose.
  const [running = [], wanted = []] = [node.record?.controlPlane ?? configuration, configuration].map((each) =>
    pathsIn(configuredFlags(each)),
  );
  const named = running.filter((path) => wanted.includes(path));
  const shared = [...sharedKeyPaths, ...named.filter((path) => path.startsWith(`${kubeadmPaths.root}/`))];
  return [...new Set(shared)].filter((path) => !has(node, path));
}

/** Every node keeps a second copy of the CA's certificate, and a public key follows from its private one. */
const canBeMade = (path: string, situation: Situation): boolean =>
  path === kubeadmPaths.ca ||
  donorOf(path, situation) !== undefined ||
  (path === serviceAccountPublicKey && donorOf(serviceAccountKey, situation) !== undefined);

/** Those of a member that can be written again. */
export function lostFiles(node: ListedNode, situation: Situation): string[] {
  const own = isControlPlane(node) ? [...derivedFiles.values()].flat() : [kubeadmPaths.ca];
  return [
    ...(isControlPlane(node) ? missingShared(node, situation).filter((path) => canBeMade(path, situation)) : []),
    ...[...own, kubeadmPaths.kubeletKubeconfig].filter((path) => !has(node, path)),
    ...(node.record && !node.facts?.record ? [nodePaths.record] : []),
  ];
}

export function restoreLostFiles(situation: Situation): Stage {
  return members(situation.listed).flatMap((node) => {
    const lost = lostFiles(node, situation);
    return lost.length > 0 ? [action("restore-files", node, `it has lost ${lost.join(", ")}`)] : [];
  });
}

/**
 * With one of these gone from every control plane, a component that restarted would not come back. A CA's key is not
 * among them, since it may be kept elsewhere on purpose.
 */
export function lostKeyProblems(situation: Situation): Problem[] {
  const isVital = (path: string): boolean =>
    path === encryptionConfigPath || (sharedKeyPaths.includes(path) && !path.endsWith("ca.key"));
  const lost = new Set(members(situation.controlPlanes).flatMap((node) => missingShared(node, situation)));
  return [...lost]
    .filter((path) => isVital(path) && !canBeMade(path, situation))
    .map((path) => ({
      message: `no control plane that answers has ${path}, and it cannot be made again`,
      hint: "Copy it to one of them from the folder pki of a backup, which is a plain tar. Restart nothing until then.",
      unsafe: true,
    }));
}
