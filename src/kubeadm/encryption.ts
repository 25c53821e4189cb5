import type { ClusterConfiguration } from "./cluster-configuration.ts";
import { toYaml } from "./node-configuration.ts";
import { encryptionConfigName, encryptionConfigPath, sharedKeyNames } from "./paths.ts";

/** `key` is 32 bytes. secretbox, unlike aesgcm, is safe with a key that is never rotated. */
export function encryptionConfiguration(key: Buffer): string {
  const secretbox = { keys: [{ name: "keeladm-1", secret: key.toString("base64") }] };
  return toYaml({
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: ["secrets"], providers: [{ secretbox }, { identity: {} }] }],
  });
}

export const encryptsSecrets = ({ apiServer }: ClusterConfiguration): boolean =>
  JSON.stringify(apiServer ?? {}).includes(encryptionConfigPath);

/** What the control planes of a cluster share, relative to the `pki` folder. */
export const keyNamesOf = (configuration: ClusterConfiguration): readonly string[] =>
  encryptsSecrets(configuration) ? [...sharedKeyNames, encryptionConfigName] : sharedKeyNames;
