import { KeyObject, webcrypto } from "node:crypto";
import { x509 } from "../../x509.ts";
import { lifetime, type IssuedPair } from "./rotation.ts";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
/** The API server's clock may be behind this one. */
const backdating = 86_400_000;

export async function issueCertificate(host: string, now: number): Promise<IssuedPair> {
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    // Clients pick among trusted certificates by name, so each has its own.
    name: `CN=keeladm-webhook-${now}`,
    notBefore: new Date(now - backdating),
    notAfter: new Date(now + lifetime),
    signingAlgorithm: algorithm,
    keys,
    extensions: [
      new x509.SubjectAlternativeNameExtension([{ type: "dns", value: host }]),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    ],
  });
  return {
    cert: `${certificate.toString("pem")}\n`,
    key: KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString(),
    issuedAt: now,
    expiresAt: now + lifetime,
  };
}
