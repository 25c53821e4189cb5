import { createHash, X509Certificate } from "node:crypto";

/** The form in which `kubeadm join` pins a CA. */
export function caCertHash(pem: string): string {
  const publicKey = new X509Certificate(pem).publicKey.export({ type: "spki", format: "der" });
  return `sha256:${createHash("sha256").update(publicKey).digest("hex")}`;
}

/** In milliseconds since 1970. A certificate that cannot be read counts as long expired, so that it is made anew. */
export function expiryOf(pem: string): number {
  try {
    return Date.parse(new X509Certificate(pem).validTo);
  } catch {
    return 0;
  }
}

export function nodeNameIn(kubeletCertificate: string): string | undefined {
  return /^CN=system:node:(.*)$/m.exec(new X509Certificate(kubeletCertificate).subject)?.[1];
}

/** Each certificate of a PEM text, in its order. */
export const certificatesIn = (pem: string): string[] =>
  (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map((block) => `${block}\n`);

export const isSignedBy = (certificate: string, ca: string): boolean =>
  new X509Certificate(certificate).verify(new X509Certificate(ca).publicKey);

export const publicKeysIn = (text: string): string[] =>
  text.match(/-----BEGIN ([A-Z ]*PUBLIC KEY)-----[^]+?-----END \1-----/g) ?? [];
