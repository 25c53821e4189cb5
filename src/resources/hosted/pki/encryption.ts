// Turning the encryption of Secrets on in a running cluster. No API server may write what another cannot yet read.
import { randomBytes } from "node:crypto";
import { inHosting } from "../../../engine/change.ts";
import type { Resource } from "../../../engine/resource.ts";
import {
  encryptionConfiguration,
  encryptsSecrets,
  hasEncryptionFlag,
  withEncryptionMode,
  type EncryptionMode,
} from "../../../kubeadm/encryption.ts";
import { encryptionConfigName } from "../../../kubeadm/paths.ts";
import { changeRecord, changeStore } from "../../../state/hosted/store.ts";
import { ownKeyProblem, rewriteSecrets } from "../../pki/secrets-encryption.ts";
import { hostedResource, type HostedState } from "../hosted-state.ts";

/** The API servers then restart, since their key's file has changed. */
const setMode = (kind: string): ReturnType<typeof inHosting<EncryptionMode>> =>
  inHosting<EncryptionMode>(kind, async ({ api, place }, mode) => {
    await changeStore(api, place, ({ record, keys }) => {
      const text = keys[encryptionConfigName] ?? encryptionConfiguration(randomBytes(32));
      return {
        record: { ...record, encryptionStep: mode },
        keys: { ...keys, [encryptionConfigName]: withEncryptionMode(text, mode) },
      };
    });
  });

const [shareKey, encryptNew] = [setMode("share-secrets-key"), setMode("encrypt-new-secrets")];

const encryptOld = inHosting("encrypt-old-secrets", async ({ api, place }, _, { controlPlane }) => {
  await rewriteSecrets(await controlPlane.api());
  await changeRecord(api, place, () => ({ encryptionStep: undefined }));
});

const isTurnedOn = ({ record, configuration }: HostedState): boolean =>
  encryptsSecrets(configuration) && !encryptsSecrets(record.configuration);

/** It comes before any API server gets the flag. */
export const hostedSecretsKey: Resource = hostedResource("pki", (state) => {
  if (!isTurnedOn(state) || state.record.encryptionStep) return {};
  if (hasEncryptionFlag(state.record.configuration)) return { problems: [ownKeyProblem] };
  const reason = "every API server must be able to read encrypted Secrets before any writes one";
  return { changes: [shareKey(undefined, "reads", { reason })] };
});

/** It comes after they have restarted. */
export const hostedEncryption: Resource = hostedResource("pki", (state) => {
  const step = state.record.encryptionStep ?? (isTurnedOn(state) ? "reads" : undefined);
  const writes = { reason: "the API servers still store Secrets as plain text", restarts: ["kube-apiserver"] };
  const rewrites = { reason: "the Secrets that were stored as plain text are stored anew" };
  if (!step) return {};
  return {
    changes: [
      ...(step === "reads" ? [encryptNew(undefined, "writes", writes)] : []),
      encryptOld(undefined, undefined, rewrites),
    ],
  };
});
