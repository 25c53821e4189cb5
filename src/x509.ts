// The certificate library throws unless the polyfill is loaded first. Imported anywhere else, the two may be bundled apart.
import "reflect-metadata/lite";

export {
  ExtendedKeyUsage,
  ExtendedKeyUsageExtension,
  Pkcs10CertificateRequest,
  SubjectAlternativeNameExtension,
  X509CertificateGenerator,
} from "@peculiar/x509";
