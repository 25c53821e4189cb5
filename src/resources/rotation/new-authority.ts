import { createPrivateKey, X509Certificate } from "node:crypto";
import { signAuthority, type KeyPair } from "../../clients/kube/authority.ts";
import { expiryOf } from "../../clients/kube/certificates.ts";
import { keyLike, privatePem } from "../../clients/kube/key-pairs.ts";
import { timeInName } from "../etcd/snapshot-manifest.ts";

export interface Successor extends KeyPair {
  /** The same name and key, signed by the old CA. Whoever trusts only that can verify the new one's certificates by it. */
  readonly crossCertificate: string;
}

const lifeSeconds = 3650 * 86_400;

/** A CA for ten years, with a key of the old one's kind. Its name has the time, since verifiers tell issuers apart by name. */
export async function successorOf(old: KeyPair, now: number): Promise<Successor> {
  const key = keyLike(createPrivateKey(old.key));
  const [, before = "kubernetes"] = /^CN=(.*)$/m.exec(new X509Certificate(old.certificate).subject) ?? [];
  const name = `${before.replace(/-\d{8}T\d{6}Z$/, "").slice(0, 47)}-${timeInName(now)}`;
  return {
    key: privatePem(key),
    certificate: await signAuthority(name, key, { now, seconds: lifeSeconds }),
    crossCertificate: await signAuthority(name, key, { now, seconds: (expiryOf(old.certificate) - now) / 1000 }, old),
  };
}
