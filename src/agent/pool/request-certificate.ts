import { KeyObject, webcrypto } from "node:crypto";
import { isSignedBy } from "../../clients/kube/certificates.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { privatePem } from "../../clients/kube/key-pairs.ts";
import { signingRequestsPath } from "../../clients/kube/objects.ts";
import { KeeladmError } from "../../errors.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";
import { x509 } from "../../x509.ts";

interface SigningRequest {
  readonly metadata: { readonly name: string };
  readonly status?: { readonly certificate?: string };
}

/** Asks for a client certificate as the kubelet does, but before that would. Returns it with its key, in PEM. */
export async function requestCertificate(api: KubeClient, node: string, ca: string, timeout: Timeout): Promise<string> {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const name = `O=system:nodes, CN=system:node:${node}`;
  const request = await x509.Pkcs10CertificateRequestGenerator.create({ name, keys, signingAlgorithm: algorithm });
  const spec = {
    request: btoa(request.toString("pem")),
    signerName: "kubernetes.io/kube-apiserver-client-kubelet",
    usages: ["digital signature", "client auth"],
  };
  const body = { metadata: { generateName: "keeladm-" }, spec };
  const { metadata } = await api.send<SigningRequest>({ method: "POST", path: signingRequestsPath, body });

  let certificate = "";
  const unsigned = async (): Promise<string | undefined> => {
    const { status } = await api.send<SigningRequest>({ path: `${signingRequestsPath}/${metadata.name}` });
    certificate = atob(status?.certificate ?? "");
    return certificate ? undefined : "see `kubectl get csr`";
  };
  await waitUntilClear(unsigned, { ...timeout, what: `the request ${metadata.name} to be signed`, intervalMs: 500 });
  if (!isSignedBy(certificate, ca))
    throw new KeeladmError("the controller manager has signed with another CA than the new one");
  return certificate + privatePem(KeyObject.from(keys.privateKey));
}
