import { x509 } from "../../x509.ts";
import type { AskedFor } from "./judge-request.ts";

/** `undefined` for any request that the signer might read in another way than this does. */
export function parseRequest(base64: string): AskedFor | undefined {
  try {
    const text = Buffer.from(base64, "base64").toString();
    if (!/^-----BEGIN CERTIFICATE REQUEST-----[\s\w+/=]+-----END CERTIFICATE REQUEST-----\s*$/.test(text))
      return undefined;
    const { subjectName, attributes, extensions } = new x509.Pkcs10CertificateRequest(text);
    const [commonName, ...others] = subjectName.getField("CN");
    const lists = extensions.filter((extension) => extension instanceof x509.SubjectAlternativeNameExtension);
    if (commonName === undefined || others.length > 0 || attributes.length > 1 || lists.length > 1) return undefined;
    return { commonName, names: (lists[0]?.names.items ?? []).map(({ type, value }) => ({ type, value })) };
  } catch {
    return undefined;
  }
}
