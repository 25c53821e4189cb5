import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { run } from "../../clients/host/run.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { systemPath, type Pod } from "../../clients/kube/objects.ts";
import { rollOut } from "../../clients/kube/roll-out.ts";
import { versionOf, type ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { differences } from "../../kubeadm/differences.ts";
import { packagedRepository } from "../../kubeadm/images.ts";
import { containerdSocket } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { runKubeadm } from "../../node/kubeadm-run.ts";
import { nodePaths } from "../../node/paths.ts";
import { agentRights } from "../../resources/control-plane/agent-rbac.ts";
import { packagedCorefile } from "../../resources/control-plane/packaged-dns.ts";
import { saveClusterRecord } from "../../state/inventory.ts";
import { isListed } from "../../state/observed.ts";
import { allFinished, waitUntilClear, type Timeout } from "../../wait.ts";
import { kubeProxyChanges } from "../planner/cluster-settings.ts";
import { apiOf, keyHolder, type ActionContext } from "./context.ts";
import { kubeadmFile } from "./kubeadm-files.ts";

const configFlag = `--config=${nodePaths.kubeadmConfig}`;

/** The parts of kubeadm's work that concern the whole cluster. The record is written last, and says that they are done. */
export async function configureCluster(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { cluster, configuration } = situation;
  const [api, gateway] = [await apiOf(context), keyHolder(situation)];
  const kubeadm = async (...args: string[]): Promise<void> =>
    runKubeadm(await session.host(gateway), args, session.kubeadmOptions(gateway));
  const previous = situation.api?.record?.configuration ?? situation.api?.uploaded;

  // First, since no node is Ready until its agent can read the Nodes.
  await allFinished(agentRights.map((manifest) => api.apply(manifest)));
  // The host's copy is as old as its last change, and kube-proxy's part of it may have changed since.
  if (isListed(gateway) && (!previous || kubeProxyChanges(situation).length > 0))
    await writeFiles(await session.host(gateway), [kubeadmFile(situation, gateway)]);
  if (!previous) {
    if (configuration.imageRepository === packagedRepository)
      await api.apply(packagedCorefile(dnsDomainOf(configuration)));
    // Each founder uploaded the configuration that it started with, and the file may have changed since.
    await kubeadm("init", "phase", "upload-config", "kubeadm", configFlag);
    await kubeadm("init", "phase", "addon", "all", configFlag);
  } else if (differences(previous, configuration).length > 0) {
    await kubeadm("init", "phase", "upload-config", "kubeadm", configFlag);
    if (versionOf(previous) !== versionOf(configuration)) {
      await keepRuntimeEndpoint(await session.host(gateway));
      await awaitApiServerPods(api, configuration.kubernetesVersion, session.timeout);
      await kubeadm(
        "upgrade",
        "apply",
        configuration.kubernetesVersion,
        "--yes",
        "--skip-phases=preflight,control-plane,kubelet-config",
      );
    }
  }
  if (kubeProxyChanges(situation).length > 0) {
    await kubeadm("init", "phase", "addon", "kube-proxy", configFlag);
    await rollOut(api, "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy");
  }
  const settings = {
    cni: cluster.network.cni.name,
    kubeProxyMode: cluster.kubernetes.kubeProxy.mode,
    kubeProxyConfiguration: cluster.kubeadm.kubeProxyConfiguration,
  };
  await saveClusterRecord(api, { uid: situation.uid ?? "", name: cluster.name, ...settings, configuration });
}

function dnsDomainOf(configuration: ClusterConfiguration): string {
  return (configuration.networking as { dnsDomain?: string }).dnsDomain ?? "cluster.local";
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
