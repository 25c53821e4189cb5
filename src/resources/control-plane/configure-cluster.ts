import { parseDocument } from "yaml";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { systemPath, type ConfigMap, type Pod } from "../../clients/kube/objects.ts";
import { rollOut } from "../../clients/kube/roll-out.ts";
import { inCluster } from "../../engine/change.ts";
import { networkingOf } from "../../kubeadm/cluster-configuration.ts";
import { packagedRepository } from "../../kubeadm/images.ts";
import { containerdSocket } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { kubeadmFile, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { runKubeadm } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { saveClusterRecord, type ClusterRecord } from "../../state/inventory.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";
import { corefileOf } from "./corefile.ts";
import { grantRbac } from "./rbac.ts";

const configFlag = `--config=${nodePaths.kubeadmConfig}`;

interface ClusterSetup {
  /** The control plane on which kubeadm runs. */
  readonly via: string;
  /** Set if its configuration must be written there first. */
  readonly kubeadm: KubeadmSettings | undefined;
  readonly isNew: boolean;
  readonly uploads: boolean;
  readonly upgrades: boolean;
  readonly updatesKubeProxy: boolean;
  /** Set if it changes. */
  readonly serverTlsBootstrap: boolean | undefined;
  readonly record: ClusterRecord;
}

/** The parts of kubeadm's work that concern the whole cluster. The record is written last, and says that they are done. */
export const configureCluster = inCluster<ClusterSetup>("configure-cluster", async (setup, context) => {
  const { configuration } = setup.record;
  const [api, host] = [await context.controlPlane.api(), await context.hostOf(setup.via)];
  const kubeadm = (...args: string[]): Promise<void> => runKubeadm(host, args, context.kubeadm);

  // First, since no node is Ready until its agent can read the Nodes.
  await grantRbac(api);
  if (setup.serverTlsBootstrap !== undefined) await setServerTlsBootstrap(api, setup.serverTlsBootstrap);
  if (setup.kubeadm) await writeFiles(host, [kubeadmFile(setup.kubeadm)]);
  if (setup.isNew && configuration.imageRepository === packagedRepository)
    await api.apply(corefileOf(networkingOf(configuration).dnsDomain, true));
  if (setup.uploads) await kubeadm("init", "phase", "upload-config", "kubeadm", configFlag);
  if (setup.isNew) await kubeadm("init", "phase", "addon", "all", configFlag);
  if (setup.upgrades) {
    await keepRuntimeEndpoint(host);
    await awaitApiServerPods(api, configuration.kubernetesVersion, context.timeout);
    await kubeadm(
      "upgrade",
      "apply",
      configuration.kubernetesVersion,
      "--yes",
      "--skip-phases=preflight,control-plane,kubelet-config",
    );
  }
  if (setup.updatesKubeProxy) {
    await kubeadm("init", "phase", "addon", "kube-proxy", configFlag);
    await rollOut(api, "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy");
  }
  await saveClusterRecord(api, setup.record);
});

/** In the cluster's KubeletConfiguration, so that a node which joins by plain kubeadm has it too. */
async function setServerTlsBootstrap(api: KubeClient, isOn: boolean): Promise<void> {
  const path = systemPath("configmaps/kubelet-config");
  const settings = parseDocument((await api.send<ConfigMap>({ path })).data?.kubelet ?? "");
  settings.set("serverTLSBootstrap", isOn);
  await api.patch(path, { data: { kubelet: settings.toString() } });
}

const runtimeEndpointScript = `
[[ -s $1 ]] || echo "containerRuntimeEndpoint: ${containerdSocket}" >"$1"`;

/**
 * From 1.34, `kubeadm upgrade apply` takes the runtime's address off its own Node, and leaves it to the kubelet's phase
 * to put that in a file. Here the kubelet comes later, and kubeadm could no longer read the node's configuration.
 */
async function keepRuntimeEndpoint(host: Host): Promise<void> {
  await run(host, script(runtimeEndpointScript, kubeadmPaths.kubeletInstanceConfig));
}

/** kubeadm passes over the add-ons, and says so only in passing, while any API server's pod still shows the old image. */
async function awaitApiServerPods(api: KubeClient, tag: string, timeout: Timeout): Promise<void> {
  const behind = async (): Promise<string | undefined> => {
    const { items } = await api.list(systemPath("pods"), (pod: Pod) => pod, {
      labelSelector: "component=kube-apiserver,tier=control-plane",
    });
    return items.find(({ spec }) => !spec.containers[0]?.image.endsWith(`:${tag}`))?.metadata.name;
  };
  await waitUntilClear(behind, { ...timeout, what: `every API server's pod to show ${tag}` });
}
