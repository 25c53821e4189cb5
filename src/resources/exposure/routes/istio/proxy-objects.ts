import { isIPv4 } from "node:net";
import type { CheckedIstio } from "../check.ts";
import { servicePort, type ExposedService } from "../exposure.ts";
import { kinds, typeOf, type RoutingObject } from "../kinds.ts";
import { markedFor, ownerFor, sharedOwner } from "../ownership.ts";

export const proxyPort = 8443;
const listenerName = "proxy-protocol";
const typeUrl = (filter: string): string => `type.googleapis.com/envoy.extensions.filters.${filter}`;

/** Neither part can hold a dot, so no two API servers share this name, and no namespace has it. */
export const longFilterName = ({ namespace, service }: ExposedService): string => `${namespace}.${service}`;

/** Sends a connection whose PROXY header names `address` to the Service at `host`. */
export function proxyFilter(exposure: CheckedIstio, address: string, host: string): RoutingObject {
  const { namespace, namespaceUID: uid, gatewayNamespace, gatewayLabels, proxyFilterName } = exposure;
  const cluster = `outbound|${servicePort}||${host}`;
  const owner = { apiVersion: "v1", kind: "Namespace", name: namespace, uid };
  return {
    ...typeOf(kinds.envoyFilter),
    metadata: {
      name: proxyFilterName ?? (namespace === listenerName ? longFilterName(exposure) : namespace),
      namespace: gatewayNamespace,
      annotations: markedFor(ownerFor(exposure)),
      // A made-up UID would have the filter collected as garbage at once.
      ...(uid === undefined ? {} : { ownerReferences: [{ ...owner, controller: false, blockOwnerDeletion: false }] }),
    },
    spec: {
      workloadSelector: { labels: gatewayLabels },
      configPatches: [
        {
          applyTo: "FILTER_CHAIN",
          match: { context: "ANY", listener: { portNumber: proxyPort } },
          patch: {
            operation: "ADD",
            value: {
              filters: [
                {
                  name: "envoy.filters.network.tcp_proxy",
                  typed_config: { "@type": typeUrl("network.tcp_proxy.v3.TcpProxy"), stat_prefix: cluster, cluster },
                },
              ],
              filter_chain_match: {
                destination_port: servicePort,
                prefix_ranges: [{ address_prefix: address, prefix_len: isIPv4(address) ? 32 : 128 }],
              },
            },
          },
        },
      ],
    },
  };
}

/** The listener that those filters add their chains to, once for each gateway. */
export function proxyListener({ gatewayNamespace: namespace, gatewayLabels: labels }: CheckedIstio): RoutingObject[] {
  const metadata = { name: listenerName, namespace, labels, annotations: markedFor(sharedOwner) };
  const readHeader = {
    name: "proxy_protocol",
    typed_config: { "@type": typeUrl("listener.proxy_protocol.v3.ProxyProtocol") },
  };
  return [
    {
      ...typeOf(kinds.envoyFilter),
      metadata,
      spec: {
        workloadSelector: { labels },
        configPatches: [
          {
            applyTo: "LISTENER",
            match: { context: "GATEWAY", listener: { portNumber: proxyPort } },
            patch: {
              operation: "MERGE",
              value: { per_connection_buffer_limit_bytes: 32768, listener_filters: [readHeader] },
            },
          },
        ],
      },
    },
    {
      ...typeOf(kinds.istioGateway),
      metadata,
      spec: {
        selector: labels,
        servers: [{ hosts: ["*"], port: { number: proxyPort, name: "tcp", protocol: "TCP" } }],
      },
    },
    // Istio makes no listener without a route, so this one leads nowhere.
    {
      ...typeOf(kinds.virtualService),
      metadata: { ...metadata, name: `${listenerName}-blackhole` },
      spec: {
        hosts: ["blackhole.local"],
        gateways: [listenerName],
        exportTo: ["."],
        tcp: [
          { match: [{ port: proxyPort }], route: [{ destination: { host: "localhost", port: { number: 9999 } } }] },
        ],
      },
    },
  ];
}
