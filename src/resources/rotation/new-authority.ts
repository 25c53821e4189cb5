import { createPrivateKey, createPublicKey, randomBytes, webcrypto, type KeyObject } from "node:crypto";
import { x509 } from "../../x509.ts";
import { keyLike, privatePem } from "./key-pairs.ts";

export interface Authority {
  readonly certificate: string;
  readonly key: string;
}

export interface Successor extends Authority {
  /** The same name and key, signed by the old CA. Whoever trusts only that can verify the new one's certificates by it. */
  readonly crossCertificate: string;
}

/** As kubeadm allows for clocks that differ. */
const backdatingMs = 5 * 60_000;
const lifeMs = 3650 * 86_400_000;

const curves: Readonly<Record<string, string>> = { prime256v1: "P-256", secp384r1: "P-384", secp521r1: "P-521" };

async function forSigning(key: KeyObject): Promise<webcrypto.CryptoKeyPair> {
  const namedCurve = curves[key.asymmetricKeyDetails?.namedCurve ?? ""];
  const algorithm = namedCurve ? { name: "ECDSA", namedCurve } : { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
  const { subtle } = webcrypto;
  return {
    privateKey: await subtle.importKey("pkcs8", key.export({ type: "pkcs8", format: "der" }), algorithm, false, [
      "sign",
    ]),
    publicKey: await subtle.importKey(
      "spki",
      createPublicKey(key).export({ type: "spki", format: "der" }),
      algorithm,
      true,
      ["verify"],
    ),
  };
}

/** A CA for ten years, with a key of the old one's kind. Its name has the time, since verifiers tell issuers apart by name. */
export async function successorOf(old: Authority, now: number): Promise<Successor> {
  const [before, oldKey] = [new x509.X509Certificate(old.certificate), createPrivateKey(old.key)];
  const key = keyLike(oldKey);
  const [own, signer] = [await forSigning(key), await forSigning(oldKey)];
  const [name = "kubernetes"] = before.subjectName.getField("CN");
  const stamp = new Date(now).toISOString().replace(/[-:]|\.\d+/g, "");
  const subject = new x509.Name([{ CN: [`${name.replace(/-\d{8}T\d{6}Z$/, "").slice(0, 47)}-${stamp}`] }]);
  const { digitalSignature, keyEncipherment, keyCertSign } = x509.KeyUsageFlags;
  const extensions = [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyEncipherment | keyCertSign, true),
    await x509.SubjectKeyIdentifierExtension.create(own.publicKey),
  ];
  const sign = async (issuer: typeof subject, signingKey: webcrypto.CryptoKey, notAfter: Date): Promise<string> => {
    const certificate = await x509.X509CertificateGenerator.create({
      serialNumber: `01${randomBytes(15).toString("hex")}`,
      subject,
      issuer,
      notBefore: new Date(now - backdatingMs),
      notAfter,
      publicKey: own.publicKey,
      signingKey,
      signingAlgorithm: { name: signingKey.algorithm.name, hash: "SHA-256" },
      extensions,
    });
    return `${certificate.toString("pem")}\n`;
  };
  return {
    key: privatePem(key),
    certificate: await sign(subject, own.privateKey, new Date(now + lifeMs)),
    crossCertificate: await sign(before.subjectName, signer.privateKey, before.notAfter),
  };
}
