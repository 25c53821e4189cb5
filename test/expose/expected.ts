import { parseAllDocuments } from "yaml";

/** For the Service `tenant/api`, with every option. Written out in full, since no CRD checks a patch's value. */
export const expectedIstio = (uid) =>
  parseAllDocuments(`
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: tenant
  namespace: ingress
  annotations: {keeladm/exposes: tenant/api}
  ownerReferences:
    - {apiVersion: v1, kind: Namespace, name: tenant, uid: "${uid}", controller: false, blockOwnerDeletion: false}
spec:
  workloadSelector: {labels: {app: edge, public: "true"}}
  configPatches:
    - applyTo: FILTER_CHAIN
      match: {context: ANY, listener: {portNumber: 8443}}
      patch:
        operation: ADD
        value:
          filters:
            - name: envoy.filters.network.tcp_proxy
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
                stat_prefix: outbound|443||api.tenant.svc.cluster.local
                cluster: outbound|443||api.tenant.svc.cluster.local
          filter_chain_match:
            destination_port: 443
            prefix_ranges: [{address_prefix: 10.96.0.7, prefix_len: 32}]
---
apiVersion: networking.istio.io/v1beta1
kind: DestinationRule
metadata:
  {name: api, namespace: tenant, labels: {app: kubernetes, role: apiserver}, annotations: {keeladm/exposes: tenant/api}}
spec:
  exportTo: ["*"]
  host: api.tenant.svc.cluster.local
  trafficPolicy:
    connectionPool: {tcp: {maxConnections: 5000, tcpKeepalive: {time: 7200s, interval: 75s}}}
    loadBalancer: {localityLbSetting: {enabled: true, failoverPriority: [topology.kubernetes.io/zone]}}
    outlierDetection: {minHealthPercent: 0}
    tls: {mode: DISABLE}
---
apiVersion: networking.istio.io/v1beta1
kind: Gateway
metadata:
  {name: api, namespace: tenant, labels: {app: kubernetes, role: apiserver}, annotations: {keeladm/exposes: tenant/api}}
spec:
  selector: {app: edge, public: "true"}
  servers:
    - {hosts: [one.example, "*.two.example"], port: {number: 443, name: tls, protocol: TLS}, tls: {mode: PASSTHROUGH}}
---
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata:
  {name: api, namespace: tenant, labels: {app: kubernetes, role: apiserver}, annotations: {keeladm/exposes: tenant/api}}
spec:
  exportTo: ["*"]
  hosts: [one.example, "*.two.example"]
  gateways: [api]
  tls:
    - match: [{port: 443, sniHosts: [one.example, "*.two.example"]}]
      route: [{destination: {host: api.tenant.svc.cluster.local, port: {number: 443}}}]
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  {name: proxy-protocol, namespace: ingress, labels: {app: edge, public: "true"}, annotations: {keeladm/exposes: shared}}
spec:
  workloadSelector: {labels: {app: edge, public: "true"}}
  configPatches:
    - applyTo: LISTENER
      match: {context: GATEWAY, listener: {portNumber: 8443}}
      patch:
        operation: MERGE
        value:
          per_connection_buffer_limit_bytes: 32768
          listener_filters:
            - name: proxy_protocol
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.listener.proxy_protocol.v3.ProxyProtocol
---
apiVersion: networking.istio.io/v1beta1
kind: Gateway
metadata:
  {name: proxy-protocol, namespace: ingress, labels: {app: edge, public: "true"}, annotations: {keeladm/exposes: shared}}
spec:
  selector: {app: edge, public: "true"}
  servers: [{hosts: ["*"], port: {number: 8443, name: tcp, protocol: TCP}}]
---
apiVersion: networking.istio.io/v1beta1
kind: VirtualService
metadata:
  name: proxy-protocol-blackhole
  namespace: ingress
  labels: {app: edge, public: "true"}
  annotations: {keeladm/exposes: shared}
spec:
  hosts: [blackhole.local]
  gateways: [proxy-protocol]
  exportTo: ["."]
  tcp: [{match: [{port: 8443}], route: [{destination: {host: localhost, port: {number: 9999}}}]}]
`).map((document) => document.toJS());

/** The flags that ask for those objects. */
export const istioFlags = [
  ..."--via istio --service api --namespace tenant --host one.example --host *.two.example".split(" "),
  ..."--gateway-namespace ingress --gateway-label app=edge --gateway-label public=true".split(" "),
  ..."--proxy-cluster-ip 10.96.0.7 --proxy-listener".split(" "),
];
