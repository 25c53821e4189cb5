import type { Manifest } from "../../../clients/kube/objects.ts";
import { rbac } from "../../../clients/kube/rbac.ts";
import type { ClusterConfiguration } from "../../../kubeadm/cluster-configuration.ts";
import { corednsImage } from "../../../kubeadm/hosted/images.ts";
import { besideDns } from "../../addons/workloads/charts.ts";
import { dnsAddressOf, inSystem } from "./kubeadm-objects.ts";

const name = "coredns";
const labels = { "k8s-app": "kube-dns" };

const ports = [
  { name: "dns", port: 53, protocol: "UDP" },
  { name: "dns-tcp", port: 53, protocol: "TCP" },
  { name: "metrics", port: 9153, protocol: "TCP" },
];

const follows = (apiGroup: string, ...resources: string[]): object => ({
  apiGroups: [apiGroup],
  resources,
  verbs: ["list", "watch"],
});

/** With kubeadm's names and selector, so that either can take over from the other when the cluster moves. Its Corefile is not among them. */
export function corednsObjects(configuration: ClusterConfiguration): Manifest[] {
  const container = {
    name,
    image: corednsImage(configuration),
    args: ["-conf", "/etc/coredns/Corefile"],
    ports: ports.map(({ port, ...rest }) => ({ containerPort: port, ...rest })),
    livenessProbe: {
      httpGet: { path: "/health", port: 8080 },
      initialDelaySeconds: 60,
      timeoutSeconds: 5,
      failureThreshold: 5,
    },
    readinessProbe: { httpGet: { path: "/ready", port: 8181 } },
    resources: { requests: { cpu: "100m", memory: "70Mi" }, limits: { memory: "170Mi" } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"], add: ["NET_BIND_SERVICE"] },
    },
    volumeMounts: [{ name: "config-volume", mountPath: "/etc/coredns", readOnly: true }],
  };
  const apart = {
    weight: 100,
    podAffinityTerm: { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: labels } },
  };
  const spec = {
    serviceAccountName: name,
    priorityClassName: "system-cluster-critical",
    dnsPolicy: "Default",
    nodeSelector: { "kubernetes.io/os": "linux" },
    tolerations: besideDns,
    affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [apart] } },
    containers: [container],
    volumes: [{ name: "config-volume", configMap: { name, items: [{ key: "Corefile", path: "Corefile" }] } }],
  };
  const rules = [
    follows("", "endpoints", "services", "pods", "namespaces"),
    follows("discovery.k8s.io", "endpointslices"),
  ];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: inSystem(name) },
    ...rbac({ name: `system:${name}` }, rules, [{ kind: "ServiceAccount", ...inSystem(name) }]),
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { ...inSystem(name), labels },
      spec: {
        replicas: 2,
        selector: { matchLabels: labels },
        strategy: { rollingUpdate: { maxUnavailable: 1 } },
        template: { metadata: { labels }, spec },
      },
    },
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: {
        ...inSystem("kube-dns"),
        labels: { ...labels, "kubernetes.io/cluster-service": "true", "kubernetes.io/name": "CoreDNS" },
      },
      spec: { selector: labels, clusterIP: dnsAddressOf(configuration), ports },
    },
  ];
}
