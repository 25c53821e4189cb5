import { patchPath } from "../spec/checks/written-flags.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { Finding } from "../spec/file-error.ts";
import { kubeletPathOf, pathOfField } from "./checks/places.ts";
import { etcdMinorOf, type ClusterConfiguration } from "./cluster-configuration.ts";
import { dialectOf } from "./dialect.ts";
import { unsupportedSettings } from "./differences.ts";
import { removedControlPlaneFlags, removedKubeletFlags } from "./removed-flags.ts";
import { installObstacle } from "./versions.ts";

/** What in a well-formed file keeladm would not apply to any hosts, even for a rescue. `render` still writes for it. */
export function unsupportedFindings(cluster: Cluster, configuration: ClusterConfiguration): Finding[] {
  const { version } = cluster.kubernetes;
  const obstacle = installObstacle(version);
  if (obstacle) return [{ path: ["spec", "kubernetes", "version"], message: obstacle }];
  const etcdMinor = etcdMinorOf(configuration);
  const oldEtcd = {
    path: [...patchPath, "etcd", "local", "imageTag"],
    message: `kubeadm ${version} gives etcd flags that need 3.6 or later, and its image is of 3.${etcdMinor}`,
  };
  return [
    ...[...unsupportedSettings(configuration), ...removedControlPlaneFlags(configuration)].map(({ path, message }) => ({
      path: pathOfField(cluster, path),
      atKey: true,
      message,
    })),
    ...(dialectOf(version).has("etcdFeatureGates") && etcdMinor < 6 ? [oldEtcd] : []),
    ...cluster.pools.flatMap(({ name, kubelet }, index) =>
      Object.keys(kubelet.extraArgs).flatMap((flag) => {
        const path = kubeletPathOf(cluster, index, ["extraArgs", flag]);
        const place = path[1] === "pools" ? `the kubelet.extraArgs of pool ${name}` : "kubelet.extraArgs";
        return removedKubeletFlags(place, [flag], version).map((message) => ({ path, atKey: true, message }));
      }),
    ),
  ];
}

export const unsupportedIn = (cluster: Cluster, configuration: ClusterConfiguration): string[] =>
  unsupportedFindings(cluster, configuration).map(({ message }) => message);
