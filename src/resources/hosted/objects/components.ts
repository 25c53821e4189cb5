// The API servers with their tunnels, and the controller managers with the schedulers.
import { dirname } from "node:path/posix";
import type { Manifest } from "../../../clients/kube/objects.ts";
import { encryptsSecrets } from "../../../kubeadm/encryption.ts";
import {
  apiServerCommand,
  controllerManagerCommand,
  egressSelector,
  egressSelectorPath,
  egressSocket,
  schedulerCommand,
} from "../../../kubeadm/hosted/flags.ts";
import { tunnelPort } from "../../../kubeadm/hosted/gateway.ts";
import { componentImage } from "../../../kubeadm/hosted/images.ts";
import { toYaml } from "../../../kubeadm/node-configuration.ts";
import { encryptionConfigName, ports } from "../../../kubeadm/paths.ts";
import { healthChecks } from "../../../node/components.ts";
import { addressOf, memberNames, nameIn, objectIn, type Part } from "../../../state/hosted/place.ts";
import { approvalsOf, bridgeEnforcesPolicies } from "../../services/resource.ts";
import type { HostedState } from "../hosted-state.ts";
import { etcdWaitSeconds, programPaths, type SidecarSettings } from "../programs.ts";
import { extraEnvOf, nodeContainer, podsOf, probes, selectorOf, withKey, type Pods, type SettingsFile } from "./pod.ts";

export function apiPods(state: HostedState, files: readonly SettingsFile[], sidecar: string): Pods {
  const { configuration, place, hosted, gateway, cluster } = state;
  const members = memberNames(place, hosted.replicas).map((member) => addressOf(place, member));
  const readAtStart = [
    "ca.crt",
    "etcd/ca.crt",
    "front-proxy-ca.crt",
    "sa.key",
    "sa.pub",
    ...(encryptsSecrets(configuration) ? [encryptionConfigName] : []),
  ];
  const settings: SidecarSettings = {
    replicas: hosted.replicas,
    approves: approvalsOf(state),
    podCIDRs: cluster.network.podCIDRs,
    publishesPeers: bridgeEnforcesPolicies(cluster),
  };
  const mounts = { egress: dirname(egressSocket) };
  return podsOf(state, "api", {
    restartsFor: readAtStart,
    volumes: [{ name: "egress", emptyDir: { medium: "Memory" } }],
    containers: [
      {
        name: "tunnel",
        isSidecar: true,
        ...nodeContainer(state, sidecar, settings),
        keys: ["ca.crt", "admin.conf", ...withKey("apiserver")],
        mounts,
        fields: {
          livenessProbe: { tcpSocket: { port: tunnelPort }, initialDelaySeconds: 60 },
          // An API server that finds no etcd tries again ever more slowly, and ends after 20 s. A cloud may take longer to
          // attach a volume.
          startupProbe: {
            exec: { command: ["node", programPaths.program, "await-etcd", ...members] },
            periodSeconds: 1,
            timeoutSeconds: 2 * etcdWaitSeconds,
          },
          // A sidecar is told last that its pod is stopping, and the agents must look for another replica before that.
          lifecycle: { preStop: { exec: { command: ["node", "--eval", "process.kill(1)"] } } },
        },
      },
      {
        name: "kube-apiserver",
        image: componentImage("kube-apiserver", configuration),
        command: apiServerCommand(configuration, gateway.localAddress, members),
        requests: { cpu: "150m", memory: "256Mi" },
        keys: [
          ...readAtStart,
          ...withKey("apiserver", "apiserver-etcd-client", "apiserver-kubelet-client", "front-proxy-client"),
        ],
        files: [...state.apiServerFiles, { path: egressSelectorPath, content: toYaml(egressSelector) }, ...files],
        mounts,
        // In the project's image its file has this capability, and cannot be run without it.
        capabilities: ["NET_BIND_SERVICE"],
        env: extraEnvOf(configuration.apiServer),
        fields: probes(ports.api, "HTTPS", "/livez?exclude=etcd", "/readyz"),
      },
    ],
  });
}

export function controllerPods(state: HostedState, files: readonly SettingsFile[]): Pods {
  const { configuration } = state;
  const readAtStart = ["ca.crt", "ca.key", "signer.crt", "front-proxy-ca.crt", "sa.key"];
  const healthOf = (name: "kube-controller-manager" | "kube-scheduler"): object =>
    probes(healthChecks[name].port, "HTTPS", "/healthz", "/healthz");
  return podsOf(state, "controllers", {
    restartsFor: readAtStart,
    containers: [
      {
        name: "kube-controller-manager",
        image: componentImage("kube-controller-manager", configuration),
        command: controllerManagerCommand(configuration),
        requests: { cpu: "50m", memory: "96Mi" },
        keys: [...readAtStart, "controller-manager.conf", ...withKey("controller-manager")],
        files,
        env: extraEnvOf(configuration.controllerManager),
        fields: healthOf("kube-controller-manager"),
      },
      {
        name: "kube-scheduler",
        image: componentImage("kube-scheduler", configuration),
        command: schedulerCommand(configuration),
        requests: { cpu: "20m", memory: "48Mi" },
        keys: ["ca.crt", "scheduler.conf", ...withKey("scheduler")],
        files,
        env: extraEnvOf(configuration.scheduler),
        fields: healthOf("kube-scheduler"),
      },
    ],
  });
}

/** A new pod is ready before an old one stops, so a single replica serves throughout, and a bad flag stops nothing. */
export const deploymentOf = ({ place, hosted }: HostedState, part: Part, { template }: Pods): Manifest =>
  objectIn(place, "Deployment", nameIn(place, part), {
    spec: {
      replicas: hosted.replicas,
      selector: selectorOf(place, part),
      strategy: { type: "RollingUpdate", rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
      // An old ReplicaSet's Secrets are gone, so it could not be gone back to.
      revisionHistoryLimit: 0,
      template,
    },
  });
