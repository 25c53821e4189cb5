// What a backup holds beside its snapshot, as a restored control plane needs it.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { certificatesIn } from "../../clients/kube/certificates.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { configuredFlags } from "../../kubeadm/control-plane-files.ts";
import { keyNamesOf } from "../../kubeadm/encryption.ts";
import type { NamedFile } from "../../node/named-files.ts";
import { backupLayout } from "../etcd/snapshot-manifest.ts";
import type { OpenBackup } from "./backup-file.ts";

/** A backup from the middle of a rotation has two CAs in one file, with which the controller manager refuses to sign. */
export function restoredKey(name: string, text: string, configuration: ClusterConfiguration): string {
  const hasOwnSigner = configuredFlags(configuration).some(([flag]) => /^cluster-signing-.*cert-file$/.test(flag));
  const [first = text, second] = name === "ca.crt" && !hasOwnSigner ? certificatesIn(text) : [];
  return second ? first : text;
}

/** By their paths below the `pki` folder. */
export async function keysIn({ folder, manifest: { configuration } }: OpenBackup): Promise<Record<string, string>> {
  const read = async (name: string): Promise<[string, string]> => [
    name,
    restoredKey(name, await readFile(join(folder, backupLayout.keys, name), "utf8"), configuration),
  ];
  return Object.fromEntries(await Promise.all(keyNamesOf(configuration).map(read)));
}

export const namedFilesIn = ({ folder, manifest: { files = [] } }: OpenBackup): Promise<NamedFile[]> =>
  Promise.all(
    files.map(async (file, index) => ({
      ...file,
      content: await readFile(join(folder, backupLayout.files, `${index}`)),
    })),
  );
