import { parse } from "yaml";
import type { KubeClient } from "../clients/kube/client.ts";
import { nodesPath, summariseNode, systemPath, type ConfigMap } from "../clients/kube/objects.ts";
import { KeeladmError } from "../errors.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import type { Cluster } from "../spec/cluster.ts";
import { readInventory } from "./inventory.ts";
import type { ObservedApi } from "./observed.ts";

export async function readApi(api: KubeClient, { adopted }: Cluster): Promise<Omit<ObservedApi, "via">> {
  const [nodes, inventory] = await Promise.all([api.list(nodesPath, summariseNode), readInventory(api)]);
  return { nodes: nodes.items, ...inventory, uploaded: adopted && (await readUploadedConfiguration(api)) };
}

export async function readUploadedConfiguration(api: KubeClient): Promise<ClusterConfiguration> {
  const text = (await api.get<ConfigMap>(systemPath("configmaps/kubeadm-config")))?.data?.ClusterConfiguration;
  if (text === undefined)
    throw new KeeladmError("the cluster has no ConfigMap kube-system/kubeadm-config, so kubeadm did not make it");
  return parse(text) as ClusterConfiguration;
}
