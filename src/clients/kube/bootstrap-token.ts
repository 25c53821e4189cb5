import { randomInt } from "node:crypto";
import { ConnectionError } from "../ssh/errors.ts";
import type { KubeClient } from "./client.ts";
import { pathOf, systemPath, type KubeObject, type Manifest } from "./objects.ts";

const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789";
const randomText = (length: number): string =>
  Array.from({ length }, () => alphabet[randomInt(alphabet.length)]).join("");
const loanMinutes = 15;
const tokenType = "bootstrap.kubernetes.io/token";

/** The controller manager gives a token of this group a certificate under any node's name. */
export const kubeadmsGroup = "system:bootstrappers:kubeadm:default-node-token";
/** For tokens that leave keeladm's hands. The control planes' agents approve their requests, for names that are free. */
export const vettedGroup = "system:bootstrappers:keeladm";

export interface TokenPurpose {
  readonly description: string;
  /** In milliseconds since 1970, by the cluster's clock. */
  readonly expires: number;
  /** Has the controller manager sign `cluster-info` with it, which a join without a discovery file needs. */
  readonly signs: boolean;
  readonly groups: readonly string[];
}

export function bootstrapToken({ description, expires, signs, groups }: TokenPurpose): {
  token: string;
  manifest: Manifest;
} {
  const [id, secret] = [randomText(6), randomText(16)];
  const manifest: Manifest = {
    apiVersion: "v1",
    kind: "Secret",
    type: tokenType,
    metadata: { name: `bootstrap-token-${id}`, namespace: "kube-system" },
    stringData: {
      description,
      "token-id": id,
      "token-secret": secret,
      expiration: new Date(expires).toISOString().replace(/\.\d+/, ""),
      "usage-bootstrap-authentication": "true",
      ...(signs && { "usage-bootstrap-signing": "true" }),
      "auth-extra-groups": groups.join(","),
    },
  };
  return { token: `${id}.${secret}`, manifest };
}

/** Lends a token for one join, and deletes it afterwards. If keeladm does not see the join end, the token soon expires. */
export async function withBootstrapToken(
  client: KubeClient,
  clusterTime: number,
  use: (token: string) => Promise<void>,
): Promise<void> {
  const { token, manifest } = bootstrapToken({
    description: "Lets keeladm join one node",
    expires: clusterTime + loanMinutes * 60_000,
    signs: false,
    groups: [kubeadmsGroup],
  });
  const revoke = (): Promise<void> => client.delete(pathOf(manifest)).catch(() => {});
  await client.apply(manifest);
  try {
    await use(token);
  } catch (error) {
    // kubeadm runs on without its connection. With no token it would wait five minutes, and the next run with it.
    if (!(error instanceof ConnectionError)) await revoke();
    throw error;
  }
  await revoke();
}

export async function deleteBootstrapTokens(client: KubeClient): Promise<void> {
  const nameOf = ({ metadata }: KubeObject): string => metadata.name;
  const { items } = await client.list(systemPath("secrets"), nameOf, { fieldSelector: `type=${tokenType}` });
  for (const name of items) await client.delete(systemPath(`secrets/${name}`));
}
