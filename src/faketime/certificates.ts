import { hasStatus } from "../clients/http.ts";
import type { KubeClient } from "../clients/kube/client.ts";
import { pathOf, type ConfigMap, type Manifest } from "../clients/kube/objects.ts";
import { KeeladmError, RefusedError } from "../errors.ts";
import { decodeRecord, encodeRecord } from "../stored.ts";
import { appName, registrationPath } from "./names.ts";
import { hostOf, installedService, type Registration } from "./registration.ts";
import { needsAnother, pairToServe, trustBundle, unexpired, type IssuedPair } from "./webhook/rotation.ts";
import type { KeyPair } from "./webhook/server.ts";

export const certificatesSecret: Manifest = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: appName, namespace: appName },
};

const base64 = (text: string): string => Buffer.from(text).toString("base64");

function pairsIn({ data }: ConfigMap): IssuedPair[] {
  const text = Buffer.from(data?.record ?? "", "base64").toString();
  try {
    return decodeRecord<{ pairs?: IssuedPair[] }>(text, `Secret ${appName}`).pairs ?? [];
  } catch (error) {
    if (error instanceof RefusedError) throw error;
    // Nothing in it is worth keeping: new certificates do as well.
    return [];
  }
}

/** The Secret's pairs, with a new one if that is due. Of several replicas that try at once, one wins. */
export async function renewedPairs(client: KubeClient, now: number): Promise<IssuedPair[]> {
  const path = pathOf(certificatesSecret);
  const secret = await client.send<ConfigMap>({ path });
  const pairs = unexpired(pairsIn(secret), now);
  if (!needsAnother(pairs, now)) return pairs;
  const { issueCertificate } = await import("./webhook/issue-certificate.ts");
  pairs.push(await issueCertificate(hostOf(installedService), now));
  try {
    const { resourceVersion } = secret.metadata;
    await client.patch(path, { metadata: { resourceVersion }, data: { record: base64(encodeRecord({ pairs })) } });
    return pairs;
  } catch (error) {
    if (!hasStatus(error, 409)) throw error;
    return renewedPairs(client, now);
  }
}

/** One round of an installed replica. Every replica works from the same Secret, so none undoes another's work. */
export async function keepCertificates(client: KubeClient, now: number): Promise<KeyPair> {
  // Read first, so that a bundle which another replica publishes meanwhile makes the write below fail.
  const registered = await client.get<Registration>(registrationPath);
  const pairs = await renewedPairs(client, now);
  const caBundle = base64(trustBundle(pairs));
  if (registered?.webhooks?.some(({ clientConfig }) => clientConfig.caBundle !== caBundle)) {
    const webhooks = registered.webhooks.map((hook) => ({ ...hook, clientConfig: { ...hook.clientConfig, caBundle } }));
    const metadata = { resourceVersion: registered.metadata.resourceVersion };
    await client.patch(registrationPath, { metadata, webhooks }).catch((error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
    });
  }
  const pair = pairToServe(pairs, now);
  if (!pair) throw new KeeladmError(`Secret ${appName} holds no certificate`);
  return pair;
}
