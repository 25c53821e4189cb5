import { randomBytes } from "node:crypto";
import { encryptsSecrets, secretboxKeysIn, withSecretboxKeys } from "../../kubeadm/encryption.ts";
import { encryptionConfigName } from "../../kubeadm/paths.ts";
import { runningConfigurations } from "../../state/cluster-state.ts";
import { rewriteSecrets } from "../pki/secrets-encryption.ts";
import { apiServerRestart, type KeyFiles, type NewKeys, type Rotation } from "./rotation.ts";

/** An API server reads with any of the keys, and writes with the first. */
export function newSecretsKey(old: KeyFiles): NewKeys {
  const text = old[encryptionConfigName] ?? "";
  const key = { name: `keeladm-${randomBytes(4).toString("hex")}`, secret: randomBytes(32).toString("base64") };
  const [before, holding] = [
    secretboxKeysIn(text),
    (keys: (typeof key)[]): KeyFiles => ({ [encryptionConfigName]: withSecretboxKeys(text, keys) }),
  ];
  return {
    id: key.name,
    files: { trusted: holding([...before, key]), switched: holding([key, ...before]), dropped: holding([key]) },
  };
}

export const secretsKeyRotation: Rotation = {
  key: "secrets-key",
  noun: "key of the Secrets",
  reads: { needed: [encryptionConfigName] },
  make: newSecretsKey,
  restarts: { trusted: apiServerRestart, switched: apiServerRestart, dropped: apiServerRestart },
  problems(state) {
    const isOn =
      runningConfigurations(state).every(encryptsSecrets) &&
      !state.hosting?.store?.record.encryptionStep &&
      !state.controlPlanes.some(({ facts }) => facts?.encryptionStep);
    const hint = "Set kubernetes.encryptSecrets: true, and run `keeladm apply`.";
    return isOn ? [] : [{ message: "the cluster's Secrets are not all under a key of keeladm's", hint, unsafe: true }];
  },
  settle: {
    kind: "rewrite-secrets",
    describe: () => ({ reason: "every Secret is stored anew, under the new key" }),
    run: async ({ controlPlane }) => rewriteSecrets(await controlPlane.api()),
  },
};
