// How nodes reach a control plane that is hosted.
import { familyOf } from "../../spec/cidr.ts";
import type { Cluster, Endpoint } from "../../spec/cluster.ts";

export interface Gateway extends Endpoint {
  /** The name by which it routes to the API servers. */
  readonly serverName: string;
  /** Where the Service `kubernetes` leads. Every node has this address, and its balancer listens there. */
  readonly localAddress: string;
}

/** An endpoint may not be a loopback or link-local address. These two are routed nowhere. */
export const localApiAddresses = { 4: "240.0.0.1", 6: "fd6b:6565:6c00::1" } as const;

export const tunnelPort = 8132;

/**
 * A pod that dials its Service sends no name that a gateway could route by. So a node's balancer wraps each connection in
 * TLS of its own with this name, and the tunnel beside the API server unwraps it. The agent's way back has the same name.
 */
export const tunnelNameOf = ({ serverName }: Pick<Gateway, "serverName">): string => `tunnel.${serverName}`;

/** `undefined` if the cluster is not exposed. */
export function gatewayOf({ api: { expose, endpoint }, network }: Cluster): Gateway | undefined {
  if (!expose || !endpoint) return undefined;
  const localAddress = localApiAddresses[familyOf(network.serviceCIDRs[0] ?? "")];
  return { host: endpoint.host, port: endpoint.port, serverName: expose.serverName, localAddress };
}
