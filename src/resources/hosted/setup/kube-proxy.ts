import { digestOf } from "../../../clients/host/files.ts";
import type { Manifest } from "../../../clients/kube/objects.ts";
import { rbac } from "../../../clients/kube/rbac.ts";
import { networkingOf } from "../../../kubeadm/cluster-configuration.ts";
import { componentImage } from "../../../kubeadm/hosted/images.ts";
import { kubeProxySettings, toYaml } from "../../../kubeadm/node-configuration.ts";
import { familyOf } from "../../../spec/cidr.ts";
import { revisionAnnotation } from "../../../state/hosted/pods.ts";
import type { HostedState } from "../hosted-state.ts";
import { configMap, hasLocalHosts, inSystem, joiners, mayRead } from "./kubeadm-objects.ts";

const name = "kube-proxy";
const [folder, account] = [`/var/lib/${name}`, "/var/run/secrets/kubernetes.io/serviceaccount"];

/** With kubeadm's names and selector, so that either can take over from the other when the cluster moves. */
export function kubeProxyObjects(state: HostedState): Manifest[] {
  const { cluster, configuration } = state;
  const { podSubnet } = networkingOf(configuration);
  const own = kubeProxySettings(cluster, hasLocalHosts(state)) as { clientConnection?: object };
  const settings = {
    bindAddress: familyOf(podSubnet.split(",")[0] ?? "") === 4 ? "0.0.0.0" : "::",
    clusterCIDR: podSubnet,
    ...own,
    clientConnection: { kubeconfig: `${folder}/kubeconfig.conf`, ...own.clientConnection },
  };
  const server = {
    server: `https://${configuration.controlPlaneEndpoint}`,
    "certificate-authority": `${account}/ca.crt`,
  };
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: server }],
    users: [{ name, user: { tokenFile: `${account}/token` } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  const labels = { "k8s-app": name };
  const container = {
    name,
    image: componentImage(name, configuration),
    command: [`/usr/local/bin/${name}`, `--config=${folder}/config.conf`, "--hostname-override=$(NODE_NAME)"],
    env: [{ name: "NODE_NAME", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }],
    securityContext: { privileged: true },
    volumeMounts: [
      { name, mountPath: folder },
      { name: "xtables-lock", mountPath: "/run/xtables.lock" },
      { name: "lib-modules", mountPath: "/lib/modules", readOnly: true },
    ],
  };
  const spec = {
    serviceAccountName: name,
    priorityClassName: "system-node-critical",
    hostNetwork: true,
    nodeSelector: { "kubernetes.io/os": "linux" },
    tolerations: [{ operator: "Exists" }],
    containers: [container],
    volumes: [
      { name, configMap: { name } },
      { name: "xtables-lock", hostPath: { path: "/run/xtables.lock", type: "FileOrCreate" } },
      { name: "lib-modules", hostPath: { path: "/lib/modules" } },
    ],
  };
  // New settings restart its pods.
  const annotations = { [revisionAnnotation]: digestOf(settings).slice(0, 16) };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: inSystem(name) },
    ...rbac({ name: "kubeadm:node-proxier" }, "system:node-proxier", [{ kind: "ServiceAccount", ...inSystem(name) }]),
    ...rbac(inSystem(name), mayRead(name), [joiners]),
    configMap(
      { ...inSystem(name), labels: { app: name } },
      { "config.conf": toYaml(settings), "kubeconfig.conf": toYaml(kubeconfig) },
    ),
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata: { ...inSystem(name), labels },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels, annotations }, spec } },
    },
  ];
}
