// Certificates as kubeadm makes them, for a control plane that has no kubeadm. It is large, so it is loaded when needed.
import { createPrivateKey, createPublicKey, randomBytes, webcrypto, type KeyObject } from "node:crypto";
import { isIP } from "node:net";
import { x509 } from "../../x509.ts";
import { privatePem } from "./key-pairs.ts";

/** Both in PEM. */
export interface KeyPair {
  readonly certificate: string;
  readonly key: string;
}

export interface Subject {
  readonly commonName: string;
  readonly groups?: readonly string[] | undefined;
  /** The names and addresses at which it serves. With none, it is only a client's. */
  readonly names?: readonly string[] | undefined;
}

export interface Validity {
  /** In milliseconds since 1970. */
  readonly now: number;
  readonly seconds: number;
}

/** The clock of the machine that signs may be well ahead of those that check. */
const backdatingMs = 3_600_000;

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

type Name = InstanceType<typeof x509.Name>;
type Extension = InstanceType<typeof x509.Extension>;

/** With no `issuer`, it signs itself. */
async function sign(
  subject: Name,
  key: KeyObject,
  extensions: readonly Extension[],
  { now, seconds }: Validity,
  issuer?: KeyPair,
): Promise<string> {
  const own = await forSigning(key);
  const signer = issuer ? await forSigning(createPrivateKey(issuer.key)) : own;
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    subject,
    issuer: issuer ? new x509.X509Certificate(issuer.certificate).subjectName : subject,
    notBefore: new Date(now - backdatingMs),
    notAfter: new Date(now + seconds * 1000),
    publicKey: own.publicKey,
    signingKey: signer.privateKey,
    signingAlgorithm: { name: signer.privateKey.algorithm.name, hash: "SHA-256" },
    extensions: [...extensions],
  });
  return `${certificate.toString("pem")}\n`;
}

const { digitalSignature, keyEncipherment, keyCertSign } = x509.KeyUsageFlags;

/** A CA's certificate: its own, or with `issuer` one by which those who trust only that can verify it. */
export async function signAuthority(
  name: string,
  key: KeyObject,
  validity: Validity,
  issuer?: KeyPair,
): Promise<string> {
  const extensions = [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyEncipherment | keyCertSign, true),
    await x509.SubjectKeyIdentifierExtension.create((await forSigning(key)).publicKey),
  ];
  return sign(new x509.Name([{ CN: [name] }]), key, extensions, validity, issuer);
}

export async function issue(
  { commonName, groups = [], names = [] }: Subject,
  key: KeyObject,
  validity: Validity,
  issuer: KeyPair,
): Promise<KeyPair> {
  const { clientAuth, serverAuth } = x509.ExtendedKeyUsage;
  const alternatives = names.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value }));
  const extensions = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyEncipherment, true),
    // etcd is a client of itself with its serving certificate.
    new x509.ExtendedKeyUsageExtension(names.length > 0 ? [serverAuth, clientAuth] : [clientAuth]),
    ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(alternatives)] : []),
  ];
  // Said to be text, since the library would read a value that starts with # as hexadecimal.
  const subject = new x509.Name([
    ...groups.map((group) => ({ O: [{ utf8String: group }] })),
    { CN: [{ utf8String: commonName }] },
  ]);
  return { certificate: await sign(subject, key, extensions, validity, issuer), key: privatePem(key) };
}
