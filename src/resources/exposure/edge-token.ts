import type { Access } from "../../clients/kube/access.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { EdgeLink } from "../../node/records.ts";
import type { ExposedService } from "./routes/exposure.ts";

/** An edge cluster may give less. A cluster that has been off for longer gets a new token from `apply`. */
const tokenSeconds = 30 * 24 * 3600;
export const tokenRenewalSeconds = 3600;

export const accountName = ({ service }: ExposedService): string => `${service}-endpoints`;

export const slicePath = ({ namespace, service }: ExposedService): string =>
  `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices/${service}`;

export const endpointsOf = (addresses: readonly string[]): object[] =>
  addresses.toSorted().map((address) => ({ addresses: [address], conditions: { ready: true } }));

export async function requestToken(client: KubeClient, exposed: ExposedService): Promise<string> {
  const { status } = await client.send<{ status: { token: string } }>({
    method: "POST",
    path: `/api/v1/namespaces/${exposed.namespace}/serviceaccounts/${accountName(exposed)}/token`,
    body: { spec: { expirationSeconds: tokenSeconds } },
  });
  return status.token;
}

export function accessBy({ server, tlsServerName, ca, insecure }: EdgeLink, token: string): Access {
  return { server: new URL(server), tlsServerName, ca, insecure, credentials: async () => ({ token }) };
}
