import type { ClusterConfiguration } from "./cluster-configuration.ts";
import { configuredValue } from "./control-plane-files.ts";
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
  const rank = (provider: object): number => Number("identity" in provider === (mode === "writes"));
  return withProviders(text, (providers) => providers.toSorted((a, b) => rank(a) - rank(b)));
}

export const encryptsSecrets = ({ apiServer }: ClusterConfiguration): boolean =>
  JSON.stringify(apiServer ?? {}).includes(encryptionConfigPath);

/** What the control planes of a cluster share, relative to the `pki` folder. */
export const keyNamesOf = (configuration: ClusterConfiguration): readonly string[] =>
  encryptsSecrets(configuration) ? [...sharedKeyNames, encryptionConfigName] : sharedKeyNames;

export const encryptionFlag = "encryption-provider-config";

export const encryptionPathOf = (configuration: ClusterConfiguration): string | undefined =>
  configuredValue(configuration, "kube-apiserver", encryptionFlag);

export const hasEncryptionFlag = (configuration: ClusterConfiguration): boolean =>
  encryptionPathOf(configuration) !== undefined;

export interface SecretboxKey {
  readonly name: string;
  readonly secret: string;
}

interface Provider {
  readonly kms?: { readonly name: string; readonly endpoint: string };
  readonly secretbox?: { readonly keys: readonly SecretboxKey[] };
}

interface EncryptionConfiguration {
  readonly resources?: readonly { readonly providers?: readonly Provider[] }[];
}

const providersIn = (text: string): Provider[] =>
  (parseLeniently(text) as EncryptionConfiguration).resources?.flatMap((each) => each.providers ?? []) ?? [];

/** Those of keeladm's own file. */
export const secretboxKeysIn = (text: string): SecretboxKey[] =>
  providersIn(text).flatMap(({ secretbox }) => secretbox?.keys ?? []);

export const withSecretboxKeys = (text: string, keys: readonly SecretboxKey[]): string =>
  withProviders(text, (providers) => providers.map((each) => (each.secretbox ? { secretbox: { keys } } : each)));

function withProviders(text: string, change: (providers: readonly Provider[]) => Provider[]): string {
  const configuration = parseLeniently(text) as EncryptionConfiguration;
  const resources = configuration.resources?.map(({ providers = [], ...rest }) => ({
    ...rest,
    providers: change(providers),
  }));
  return toYaml({ ...configuration, resources });
}

/** The key services that an EncryptionConfiguration uses. No file holds their keys. */
export function keyServicesIn(text: string): string[] {
  return [
    ...new Set(providersIn(text).flatMap(({ kms }) => (kms ? `the KMS plugin ${kms.name} at ${kms.endpoint}` : []))),
  ];
}
