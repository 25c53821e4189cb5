import { UsageError } from "../../../../errors.ts";
import type { CheckedIstio } from "../check.ts";
import { servicePort } from "../exposure.ts";
import { describe, kinds, typeOf, type RoutingObject } from "../kinds.ts";
import { metadataFor } from "../ownership.ts";
import { proxyFilter, proxyListener } from "./proxy-objects.ts";

/** In the order in which they are written. */
export function istioObjects(exposure: CheckedIstio): RoutingObject[] {
  const { service, namespace, hosts, gatewayLabels, proxyClusterIP } = exposure;
  const host = `${service}.${namespace}.svc.cluster.local`;
  const metadata = { ...metadataFor(exposure), labels: { app: "kubernetes", role: "apiserver" } };
  const own: RoutingObject[] = [
    ...(proxyClusterIP === undefined ? [] : [proxyFilter(exposure, proxyClusterIP, host)]),
    { ...typeOf(kinds.destinationRule), metadata, spec: { exportTo: ["*"], host, trafficPolicy } },
    {
      ...typeOf(kinds.istioGateway),
      metadata,
      spec: {
        selector: gatewayLabels,
        servers: [{ hosts, port: { number: servicePort, name: "tls", protocol: "TLS" }, tls: { mode: "PASSTHROUGH" } }],
      },
    },
    {
      ...typeOf(kinds.virtualService),
      metadata,
      spec: {
        exportTo: ["*"],
        hosts,
        gateways: [service],
        tls: [
          {
            match: [{ port: servicePort, sniHosts: hosts }],
            route: [{ destination: { host, port: { number: servicePort } } }],
          },
        ],
      },
    },
  ];
  const shared = proxyListener(exposure);
  const clash = shared.map(describe).find((name) => own.map(describe).includes(name));
  if (clash) throw new UsageError(`${clash} is a name that the PROXY listener needs`);
  return exposure.proxyListener ? [...own, ...shared] : own;
}

const trafficPolicy = {
  connectionPool: { tcp: { maxConnections: 5000, tcpKeepalive: { time: "7200s", interval: "75s" } } },
  loadBalancer: { localityLbSetting: { enabled: true, failoverPriority: ["topology.kubernetes.io/zone"] } },
  // Without this block Istio ignores locality.
  outlierDetection: { minHealthPercent: 0 },
  // No mesh TLS around the client's own.
  tls: { mode: "DISABLE" },
};
