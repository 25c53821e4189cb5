// What `kubeadm init` leaves in a cluster for `kubeadm join` and `kubeadm upgrade node`, under the names that those look for.
import { kubeadmsGroup } from "../../../clients/kube/bootstrap-token.ts";
import type { Manifest } from "../../../clients/kube/objects.ts";
import { group, rbac, user } from "../../../clients/kube/rbac.ts";
import { networkingOf, type ClusterConfiguration } from "../../../kubeadm/cluster-configuration.ts";
import { sharedKubeletSettings, toYaml } from "../../../kubeadm/node-configuration.ts";
import { kubeadmPaths, ports } from "../../../kubeadm/paths.ts";
import { safeguardedKubelet } from "../../../kubeadm/safeguards.ts";
import { healthChecks } from "../../../node/components.ts";
import { addressAt, familyOf } from "../../../spec/cidr.ts";
import type { HostedState } from "../hosted-state.ts";

export const inSystem = (name: string): Manifest["metadata"] => ({ name, namespace: "kube-system" });

export const configMap = (metadata: Manifest["metadata"], data: object): Manifest => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata,
  data,
});

export const mayRead = (name: string): object[] => [
  { apiGroups: [""], resources: ["configmaps"], resourceNames: [name], verbs: ["get"] },
];

export const dnsAddressOf = (configuration: ClusterConfiguration): string =>
  addressAt(networkingOf(configuration).serviceSubnet.split(",")[0] ?? "", 10);

export const joiners = group(kubeadmsGroup);
const nodes = group("system:nodes");
const signingRole = "system:certificates.k8s.io:certificatesigningrequests";
const clusterInfo = { name: "cluster-info", namespace: "kube-public" };

const kubeadmRbac: readonly Manifest[] = [
  ...rbac({ name: "kubeadm:cluster-admins" }, "cluster-admin", [group("kubeadm:cluster-admins")]),
  ...rbac({ name: "kubeadm:get-nodes" }, [{ apiGroups: [""], resources: ["nodes"], verbs: ["get"] }], [joiners]),
  ...rbac({ name: "kubeadm:kubelet-bootstrap" }, "system:node-bootstrapper", [joiners]),
  ...rbac({ name: "kubeadm:node-autoapprove-bootstrap" }, `${signingRole}:nodeclient`, [joiners]),
  ...rbac({ name: "kubeadm:node-autoapprove-certificate-rotation" }, `${signingRole}:selfnodeclient`, [nodes]),
  ...rbac(inSystem("kubeadm:nodes-kubeadm-config"), mayRead("kubeadm-config"), [joiners, nodes]),
  ...rbac(inSystem("kubeadm:kubelet-config"), mayRead("kubelet-config"), [nodes, joiners]),
  ...rbac({ ...clusterInfo, name: "kubeadm:bootstrap-signer-clusterinfo" }, mayRead(clusterInfo.name), [
    user("system:anonymous"),
  ]),
];

/** On hosts, the first control plane says this for all. */
export const hasLocalHosts = ({ cluster, listed }: HostedState): boolean =>
  cluster.pools.some(({ local }) => local) || listed.some(({ facts }) => facts?.localHost);

function kubeletConfiguration(state: HostedState): object {
  const { cluster, configuration, safeguards } = state;
  const kubelet = safeguardedKubelet({ extraArgs: {}, configuration: {} }, safeguards);
  return {
    authentication: {
      anonymous: { enabled: false },
      webhook: { enabled: true },
      x509: { clientCAFile: kubeadmPaths.ca },
    },
    authorization: { mode: "Webhook" },
    cgroupDriver: "systemd",
    clusterDNS: [dnsAddressOf(configuration)],
    clusterDomain: networkingOf(configuration).dnsDomain,
    healthzBindAddress: "127.0.0.1",
    healthzPort: healthChecks.kubelet.port,
    rotateCertificates: true,
    staticPodPath: kubeadmPaths.manifests,
    ...sharedKubeletSettings(cluster, configuration, { kubelet, localHost: hasLocalHosts(state) }),
  };
}

/** Each node's own balancer, which every pod on it can reach. */
function apiEndpoints(address: string): Manifest[] {
  const metadata = { name: "kubernetes", namespace: "default" };
  const port = [{ name: "https", port: ports.api, protocol: "TCP" }];
  return [
    {
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { ...metadata, labels: { "kubernetes.io/service-name": metadata.name } },
      addressType: `IPv${familyOf(address)}`,
      endpoints: [{ addresses: [address], conditions: { ready: true } }],
      ports: port,
    },
    {
      apiVersion: "v1",
      kind: "Endpoints",
      metadata: { ...metadata, labels: { "endpointslice.kubernetes.io/skip-mirror": "true" } },
      subsets: [{ addresses: [{ ip: address }], ports: port }],
    },
  ];
}

export const kubeadmObjects = (state: HostedState): Manifest[] => [
  ...kubeadmRbac,
  configMap(inSystem("kubeadm-config"), { ClusterConfiguration: toYaml(state.configuration) }),
  configMap(inSystem("kubelet-config"), { kubelet: toYaml(kubeletConfiguration(state)) }),
  ...apiEndpoints(state.gateway.localAddress),
];

/** A joining node learns the CA from it. */
export function clusterInfoOf({ configuration, authority = "" }: HostedState): Manifest {
  const cluster = {
    server: `https://${configuration.controlPlaneEndpoint}`,
    "certificate-authority-data": btoa(authority),
  };
  return configMap(clusterInfo, {
    kubeconfig: toYaml({ apiVersion: "v1", kind: "Config", clusters: [{ name: "", cluster }] }),
  });
}
