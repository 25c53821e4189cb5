// The add-ons that `openstack.cloudController` and `openstack.cinder` stand for.
import { stringify } from "yaml";
import { minorOf } from "../../../kubeadm/versions.ts";
import type { Addon, Cluster, HelmChart } from "../../../spec/cluster.ts";
import { cloudAddonNames, cloudConfigSecret } from "../../../spec/openstack/settings.ts";
import { hostedOf } from "../../../spec/resolve.ts";
import { besideDns, everywhere, withOverrides } from "./charts.ts";

type Key = keyof typeof cloudAddonNames;

/** By the minor version of Kubernetes, since each line is built for one. */
const pinned: Readonly<Record<number, Record<Key, string>>> = {
  32: { cloudController: "2.32.0", cinder: "2.32.2" },
  33: { cloudController: "2.33.1", cinder: "2.33.1" },
  34: { cloudController: "2.34.2", cinder: "2.34.3" },
  35: { cloudController: "2.35.0", cinder: "2.35.0" },
  36: { cloudController: "2.36.0", cinder: "2.36.0" },
};

/** The chart's own classes bind at once, and so may put a volume in a zone where its pod cannot run. */
const storageClass = ({ storage }: Cluster): object => ({
  apiVersion: "storage.k8s.io/v1",
  kind: "StorageClass",
  metadata: {
    name: "cinder",
    annotations: { "storageclass.kubernetes.io/is-default-class": String(!storage?.local) },
  },
  provisioner: "cinder.csi.openstack.org",
  volumeBindingMode: "WaitForFirstConsumer",
  allowVolumeExpansion: true,
});

const secret = { enabled: true, create: false, name: cloudConfigSecret };

const valuesOf: Record<Key, (cluster: Cluster) => HelmChart["values"]> = {
  cloudController: (cluster) => ({
    secret,
    // The network plugin routes the pods.
    enabledControllers: ["cloud-node", "cloud-node-lifecycle", "service"],
    // The chart would mount the cluster's CA and its key.
    extraVolumes: [],
    extraVolumeMounts: [],
    tolerations: everywhere,
    priorityClassName: "system-cluster-critical",
    ...(hostedOf(cluster) && { nodeSelector: null }),
  }),
  cinder: (cluster) => ({
    secret: { ...secret, hostMount: false },
    storageClass: { enabled: false, custom: stringify(storageClass(cluster)) },
    priorityClassName: "system-node-critical",
    csi: {
      plugin: {
        // The cloud's CA comes in the Secret, and not from each host.
        volumes: [],
        // Charts before 2.33 look for cloud.conf in the second.
        volumeMounts: ["/etc/config", "/etc/kubernetes"].map((mountPath) => ({
          name: "cloud-config",
          mountPath,
          readOnly: true,
        })),
        controllerPlugin: { tolerations: besideDns },
      },
    },
  }),
};

export async function cloudAddons(cluster: Cluster): Promise<Addon[]> {
  const minors = Object.keys(pinned).map(Number);
  const minor = Math.max(Math.min(minorOf(cluster.kubernetes.version), ...minors.slice(-1)), ...minors.slice(0, 1));
  const addons: Addon[] = [];
  for (const key of ["cloudController", "cinder"] as const) {
    const [name, own] = [cloudAddonNames[key], cluster.openstack[key]];
    const standard = {
      chart: name,
      repo: "https://kubernetes.github.io/cloud-provider-openstack",
      version: pinned[minor]?.[key],
      namespace: "kube-system",
      // Both have a pod on many nodes, so one node that is down would hold up the run that is to replace it.
      wait: false,
      values: valuesOf[key](cluster),
    };
    if (own) addons.push({ name, helm: await withOverrides(standard, own, cluster.directory) });
  }
  return addons;
}
