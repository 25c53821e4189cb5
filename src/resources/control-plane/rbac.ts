import { digestOf } from "../../clients/host/files.ts";
import { vettedGroup } from "../../clients/kube/bootstrap-token.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import type { Manifest } from "../../clients/kube/objects.ts";
import { group, rbac } from "../../clients/kube/rbac.ts";
import { peersNamespace } from "../../policy/peer-sets.ts";
import { allFinished } from "../../wait.ts";

const [nodes, joiners] = [[group("system:nodes")], [group(vettedGroup)]];
const follow = ["list", "watch"];

/** The agent signs in as its node, which by itself may read only its own Node and its own pods. */
const forAgents = [
  ...rbac(
    { name: "keeladm:agent" },
    [
      { apiGroups: [""], resources: ["nodes"], verbs: follow },
      { apiGroups: ["networking.k8s.io"], resources: ["networkpolicies"], verbs: follow },
    ],
    nodes,
  ),
  { apiVersion: "v1", kind: "Namespace", metadata: { name: peersNamespace } },
  ...rbac(
    { name: "keeladm:agent", namespace: peersNamespace },
    [{ apiGroups: [""], resources: ["configmaps"], verbs: follow }],
    nodes,
  ),
];

/** All that kubeadm's own tokens may do, but for having any node's certificate approved. */
const forJoiners = [
  ...rbac(
    { name: "keeladm:joining" },
    [
      {
        apiGroups: ["certificates.k8s.io"],
        resources: ["certificatesigningrequests"],
        verbs: ["create", "get", ...follow],
      },
      { apiGroups: [""], resources: ["nodes"], verbs: ["get"] },
    ],
    joiners,
  ),
  ...rbac(
    { name: "keeladm:joining", namespace: "kube-system" },
    Object.entries({ configmaps: ["kubeadm-config", "kubelet-config", "kube-proxy"], secrets: ["kubeadm-certs"] }).map(
      ([resource, resourceNames]) => ({ apiGroups: [""], resources: [resource], resourceNames, verbs: ["get"] }),
    ),
    joiners,
  ),
];

export const clusterRbac: readonly Manifest[] = [...forAgents, ...forJoiners];
export const rbacDigest: string = digestOf(clusterRbac).slice(0, 16);

export async function grantRbac(api: KubeClient): Promise<void> {
  const isNamespace = ({ kind }: Manifest): boolean => kind === "Namespace";
  for (const manifests of [clusterRbac.filter(isNamespace), clusterRbac.filter((each) => !isNamespace(each))])
    await allFinished(manifests.map((manifest) => api.apply(manifest)));
}
