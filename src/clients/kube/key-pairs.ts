import { createHash, createPublicKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { RefusedError } from "../../errors.ts";

/** A new private key of the same algorithm and size. */
export function keyLike({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): KeyObject {
  const { modulusLength, namedCurve } = details ?? {};
  if (type === "rsa" && modulusLength) return generateKeyPairSync("rsa", { modulusLength }).privateKey;
  if (type === "ec" && namedCurve) return generateKeyPairSync("ec", { namedCurve }).privateKey;
  throw new RefusedError(`the key is of the kind ${type}, and kubeadm can use only RSA and ECDSA`);
}

/** `algorithm` is kubeadm's `encryptionAlgorithm`, as `ECDSA-P256` or `RSA-2048`. */
export function newKey(algorithm: string): KeyObject {
  const size = algorithm.replace(/\D/g, "");
  return algorithm.startsWith("RSA")
    ? generateKeyPairSync("rsa", { modulusLength: Number(size) }).privateKey
    : generateKeyPairSync("ec", { namedCurve: `P-${size}` }).privateKey;
}

export const privatePem = (key: KeyObject): string => key.export({ type: "pkcs8", format: "pem" }).toString();
export const publicPem = (key: KeyObject): string =>
  createPublicKey(key).export({ type: "spki", format: "pem" }).toString();

/** As the header of a service account's token names its key. */
export const keyIdOf = (publicKey: string): string =>
  createHash("sha256")
    .update(createPublicKey(publicKey).export({ type: "spki", format: "der" }))
    .digest("base64url");
