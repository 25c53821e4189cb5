import { randomInt } from "node:crypto";
import type { KubeClient } from "./client.ts";
import { pathOf, type Manifest } from "./objects.ts";

const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789";
const randomText = (length: number): string =>
  Array.from({ length }, () => alphabet[randomInt(alphabet.length)]).join("");
const lifetimeMinutes = 15;

/** Lends a token for one join, and deletes it afterwards. If keeladm is killed first, the token soon expires. */
export async function withBootstrapToken(
  client: KubeClient,
  clusterTime: number,
  use: (token: string) => Promise<void>,
): Promise<void> {
  const [id, secret] = [randomText(6), randomText(16)];
  const manifest: Manifest = {
    apiVersion: "v1",
    kind: "Secret",
    type: "bootstrap.kubernetes.io/token",
    metadata: { name: `bootstrap-token-${id}`, namespace: "kube-system" },
    stringData: {
      description: "Lets keeladm join one node",
      "token-id": id,
      "token-secret": secret,
      expiration: new Date(clusterTime + lifetimeMinutes * 60_000).toISOString().replace(/\.\d+/, ""),
      "usage-bootstrap-authentication": "true",
      "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
    },
  };
  await client.apply(manifest);
  try {
    await use(`${id}.${secret}`);
  } finally {
    await client.delete(pathOf(manifest)).catch(() => {});
  }
}
