import type { ClusterConfiguration } from "./cluster-configuration.ts";
import { configuredFlags } from "./control-plane-files.ts";
import { toYaml } from "./node-configuration.ts";
import { encryptionConfigName, encryptionConfigPath, sharedKeyNames } from "./paths.ts";
import { parseLeniently } from "./static-pod.ts";

/** `key` is 32 bytes. secretbox, unlike aesgcm, is safe with a key that is never rotated. */
export function encryptionConfiguration(key: Buffer): string {
  const secretbox = { keys: [{ name: "keeladm-1", secret: key.toString("base64") }] };
  return toYaml({
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "EncryptionConfiguration",
    resources: [{ resources: ["secrets"], providers: [{ secretbox }, { identity: {} }] }],
  });
}

/** An API server reads what any provider has written, and writes with the first. */
export type EncryptionMode = "reads" | "writes";

export function withEncryptionMode(text: string, mode: EncryptionMode): string {
  const configuration = parseLeniently(text) as EncryptionConfiguration;
  const rank = (provider: object): number => Number("identity" in provider === (mode === "writes"));
  const resources = configuration.resources?.map(({ providers, ...rest }) => ({
    ...rest,
    providers: providers?.toSorted((a, b) => rank(a) - rank(b)),
  }));
  return toYaml({ ...configuration, resources });
}

export const encryptsSecrets = ({ apiServer }: ClusterConfiguration): boolean =>
  JSON.stringify(apiServer ?? {}).includes(encryptionConfigPath);

/** What the control planes of a cluster share, relative to the `pki` folder. */
export const keyNamesOf = (configuration: ClusterConfiguration): readonly string[] =>
  encryptsSecrets(configuration) ? [...sharedKeyNames, encryptionConfigName] : sharedKeyNames;

export const encryptionFlag = "encryption-provider-config";

export const hasEncryptionFlag = (configuration: ClusterConfiguration): boolean =>
  configuredFlags(configuration).some(([name]) => name === encryptionFlag);

interface EncryptionConfiguration {
  readonly resources?: readonly { readonly providers?: readonly { kms?: { name: string; endpoint: string } }[] }[];
}

/** The key services that an EncryptionConfiguration uses. No file holds their keys. */
export function keyServicesIn(text: string): string[] {
  const providers = (parseLeniently(text) as EncryptionConfiguration).resources?.flatMap(
    (each) => each.providers ?? [],
  );
  return [...new Set(providers?.flatMap(({ kms }) => (kms ? `the KMS plugin ${kms.name} at ${kms.endpoint}` : [])))];
}
