// The add-ons that `network.loadBalancer`, `storage.local` and `metrics` stand for.
import type { Manifest } from "../../../clients/kube/objects.ts";
import type { Addon, Cluster, HelmChart } from "../../../spec/cluster.ts";
import { stacked } from "../../../spec/reading/tree.ts";
import { controlPlaneRole } from "../../../spec/resolve.ts";
import { workloadNames, type ChartOverrides } from "../../../spec/workloads/settings.ts";
import { readValuesFiles } from "../values-files.ts";

/** Objects that keeladm derives from the cluster file. */
export interface OwnObjects {
  readonly name: string;
  readonly objects: readonly Manifest[];
  /** What a plan says that they come from. */
  readonly source: string;
}

/** CoreDNS's, so that these run wherever it does: in a cluster whose workers are all tainted, or have yet to join. */
export const besideDns = [
  { key: "CriticalAddonsOnly", operator: "Exists" },
  { key: controlPlaneRole, operator: "Exists", effect: "NoSchedule" },
];
export const everywhere = [{ operator: "Exists" }];

/** Without a network plugin or a cloud controller no pod starts, and the user's own come later, as the file's add-ons. */
const podsCanStart = ({ network, kubernetes, openstack }: Cluster): boolean =>
  network.cni.name !== "none" && (!kubernetes.cloudProvider || openstack.cloudController !== undefined);

const metricsServer = (cluster: Cluster): HelmChart => ({
  chart: "metrics-server",
  repo: "https://kubernetes-sigs.github.io/metrics-server",
  version: "3.13.1",
  namespace: "kube-system",
  wait: podsCanStart(cluster),
  values: {
    // Helm makes its certificate once, and gives it to the API server. Nothing renews it, so it lasts as the CA does.
    tls: { type: "helm", helm: { certDurationDays: 3650 } },
    apiService: { insecureSkipTLSVerify: false },
    tolerations: besideDns,
  },
});

const localPath = (cluster: Cluster, path: string): HelmChart => ({
  chart: "oci://ghcr.io/rancher/local-path-provisioner/charts/local-path-provisioner",
  version: "0.0.37",
  namespace: "local-path-storage",
  wait: podsCanStart(cluster),
  values: {
    // The name that its own manifests use. The chart's would follow the release's, and volumes keep it for good.
    storageClass: { defaultClass: true, provisionerName: "rancher.io/local-path" },
    nodePathMap: [{ node: "DEFAULT_PATH_FOR_NON_LISTED_NODES", paths: [path] }],
    // The chart's own is `latest`.
    helperImage: { tag: "1.37.0" },
    configmap: { helperPod: { tolerations: everywhere } },
    tolerations: besideDns,
  },
});

const metallbNamespace = "metallb-system";

/** kubeadm labels control planes so that they announce no address, which would leave out the pods that run on them. */
function controlPlanesAnnounce({ pools }: Cluster): boolean {
  const isOpen = ({ role, taints }: Cluster["pools"][number]): boolean =>
    role === "control-plane" && !taints.some(({ key }) => key === controlPlaneRole);
  return pools.some(isOpen) || pools.every(({ role }) => role === "control-plane");
}

const metallb = (cluster: Cluster): HelmChart => ({
  chart: "metallb",
  repo: "https://metallb.github.io/metallb",
  version: "0.16.1",
  namespace: metallbNamespace,
  // It has a pod on every node, so one node that is down would hold up the run that is to prune it.
  wait: false,
  values: {
    // Its webhook answers only some time after its pod is ready, and keeladm has checked the addresses itself.
    crds: { validationFailurePolicy: "Ignore" },
    controller: { tolerations: besideDns },
    speaker: { frr: { enabled: false }, ignoreExcludeLB: controlPlanesAnnounce(cluster), tolerations: everywhere },
    frrk8s: { enabled: false },
  },
});

/** An add-on of their own, since the chart has no place for them, and they can follow only its definitions. */
function addressPool(addresses: readonly string[]): OwnObjects {
  const common = { apiVersion: "metallb.io/v1beta1", metadata: { name: "keeladm", namespace: metallbNamespace } };
  return {
    name: workloadNames.addresses,
    source: addresses.join(", "),
    objects: [
      // A CIDR often ends where its segment does.
      { ...common, kind: "IPAddressPool", spec: { addresses, avoidBuggyIPs: true } },
      { ...common, kind: "L2Advertisement", spec: { ipAddressPools: [common.metadata.name] } },
    ],
  };
}

export async function withOverrides(standard: HelmChart, own: ChartOverrides, directory: string): Promise<HelmChart> {
  const files = await readValuesFiles(own.valuesFiles, directory);
  return {
    ...standard,
    ...(own.chart && { chart: own.chart, repo: undefined }),
    version: own.version ?? standard.version,
    values: stacked(standard.values, stacked(files, own.values)),
  };
}

export async function workloadAddons(cluster: Cluster): Promise<(Addon | OwnObjects)[]> {
  const overridden = async (name: string, standard: HelmChart, own: ChartOverrides): Promise<Addon> => ({
    name,
    helm: await withOverrides(standard, own, cluster.directory),
  });
  const [{ metrics }, local, balancer] = [cluster, cluster.storage?.local, cluster.network.loadBalancer];
  return [
    ...(balancer
      ? [await overridden(workloadNames.loadBalancer, metallb(cluster), balancer), addressPool(balancer.addresses)]
      : []),
    ...(local ? [await overridden(workloadNames.storage, localPath(cluster, local.path), local)] : []),
    ...(metrics?.enabled ? [await overridden(workloadNames.metrics, metricsServer(cluster), metrics)] : []),
  ];
}
