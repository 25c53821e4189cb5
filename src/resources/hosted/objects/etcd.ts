import type { Manifest } from "../../../clients/kube/objects.ts";
import { etcdCommand, etcdMetricsPort } from "../../../kubeadm/hosted/flags.ts";
import { componentImage } from "../../../kubeadm/hosted/images.ts";
import { peerUrl } from "../../../kubeadm/node-configuration.ts";
import { ports } from "../../../kubeadm/paths.ts";
import { addressOf, labelsOf, memberNames, nameIn, objectIn, type Place } from "../../../state/hosted/place.ts";
import { hasFormed, type HostedState } from "../hosted-state.ts";
import { dataFolderOf, programPaths } from "../programs.ts";
import {
  budgetOf,
  claimSpecOf,
  extraEnvOf,
  podName,
  podsOf,
  probes,
  selectorOf,
  withKey,
  type Pods,
  type SettingsFile,
} from "./pod.ts";

const etcdName = (place: Place): string => nameIn(place, "etcd");

export const peerUrlOf = (place: Place, member: string): string => peerUrl(addressOf(place, member));

export const initialCluster = (place: Place, members: readonly string[]): string =>
  members.map((member) => `${member}=${peerUrlOf(place, member)}`).join();

/** It keeps members of different clusters, and of different histories of one, from talking to each other. */
export const tokenOf = ({ record }: Pick<HostedState, "record">): string => `${record.uid}-${record.generation}`;

export function etcdPods(state: HostedState, files: readonly SettingsFile[]): Pods {
  const { configuration, place, record } = state;
  return podsOf(state, "etcd", {
    mustSpread: true,
    restartsFor: ["etcd/ca.crt"],
    containers: [
      {
        name: "etcd",
        image: componentImage("etcd", configuration),
        command: etcdCommand(configuration, addressOf(place, "$(POD_NAME)"), dataFolderOf(record.generation)),
        requests: { cpu: "50m", memory: "100Mi" },
        keys: ["etcd/ca.crt", ...withKey("etcd/server", "etcd/peer")],
        files,
        mounts: { data: programPaths.volume },
        env: [podName, ...extraEnvOf(configuration.etcd?.local)],
        fields: {
          envFrom: [{ configMapRef: { name: etcdName(place) } }],
          ...probes(etcdMetricsPort, "HTTP", "/livez", "/readyz"),
        },
      },
    ],
  });
}

/** Each member has a Service of its own. Unlike a pod's, its address is known before the member starts, and never changes. */
const memberService = (place: Place, member: string): Manifest =>
  objectIn(place, "Service", member, {
    spec: {
      selector: { ...labelsOf(place, "etcd"), "statefulset.kubernetes.io/pod-name": member },
      publishNotReadyAddresses: true,
      ports: [
        { name: "client", port: ports.etcdClient },
        { name: "peer", port: ports.etcdPeer },
      ],
    },
  });

export function etcdObjects(state: HostedState, files: readonly SettingsFile[]): Manifest[] {
  const { place, record } = state;
  const [name, { template, mounted }] = [etcdName(place), etcdPods(state, files)];
  // One that joins must name exactly those that etcd has, and others may be waiting to join after it.
  const members = memberNames(place, record.size).filter((member) => !hasFormed(state) || member in record.volumes);
  const data = {
    ETCD_INITIAL_CLUSTER: initialCluster(place, members),
    ETCD_INITIAL_CLUSTER_TOKEN: tokenOf(state),
    // A member that has lost its data then fails, where it would otherwise start an empty cluster of its own.
    ETCD_INITIAL_CLUSTER_STATE: hasFormed(state) ? "existing" : "new",
  };
  return [
    ...mounted,
    objectIn(place, "ConfigMap", name, { data }),
    ...memberNames(place, record.size).map((member) => memberService(place, member)),
    objectIn(place, "StatefulSet", name, {
      spec: {
        replicas: record.size,
        serviceName: name,
        selector: selectorOf(place, "etcd"),
        podManagementPolicy: "Parallel",
        // Its own rolling update would stop a member while another is down.
        updateStrategy: { type: "OnDelete" },
        template,
        volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claimSpecOf(state) }],
      },
    }),
    budgetOf(place, "etcd"),
  ];
}
