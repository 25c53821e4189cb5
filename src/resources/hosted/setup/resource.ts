import { digestOf } from "../../../clients/host/files.ts";
import { pathOf, type Manifest } from "../../../clients/kube/objects.ts";
import { inCluster } from "../../../engine/change.ts";
import type { Resource } from "../../../engine/resource.ts";
import { networkingOf } from "../../../kubeadm/cluster-configuration.ts";
import { saveClusterRecord, type ClusterRecord } from "../../../state/inventory.ts";
import { allFinished } from "../../../wait.ts";
import { clusterRecordOf, configurationOf } from "../../control-plane/cluster-settings.ts";
import { corefileOf } from "../../control-plane/corefile.ts";
import { grantRbac } from "../../control-plane/rbac.ts";
import { hostedResource, type HostedState } from "../hosted-state.ts";
import { corednsObjects } from "./coredns.ts";
import { kubeProxyObjects } from "./kube-proxy.ts";
import { clusterInfoOf, kubeadmObjects } from "./kubeadm-objects.ts";

interface Setup {
  readonly objects: readonly Manifest[];
  /** Written only if it is missing, since people edit it. */
  readonly corefile: Manifest | undefined;
  readonly record: ClusterRecord;
}

/** The record is written last, and says that the rest is done. */
const configureCluster = inCluster<Setup>(
  "configure-cluster",
  async ({ objects, corefile, record }, { controlPlane }) => {
    const api = await controlPlane.api();
    const write = async (object: Manifest): Promise<void> => {
      // A hand or an autoscaler may have changed it.
      const { replicas } =
        (object.kind === "Deployment" && (await api.get<{ spec: { replicas?: number } }>(pathOf(object)))?.spec) || {};
      await api.apply(replicas === undefined ? object : { ...object, spec: { ...(object.spec as object), replicas } });
    };
    if (corefile && !(await api.get(pathOf(corefile)))) await api.apply(corefile);
    await allFinished([grantRbac(api), ...objects.map(write)]);
    await saveClusterRecord(api, record);
  },
);

function setupOf(state: HostedState): Setup {
  const { cluster, configuration, generation, packagedImages } = state;
  const hasDns = !(configuration.dns as { disabled?: boolean }).disabled;
  const objects = [
    ...kubeadmObjects(state),
    ...(cluster.kubernetes.kubeProxy.enabled ? kubeProxyObjects(state) : []),
    ...(hasDns ? corednsObjects(configuration) : []),
  ];
  return {
    objects: [...objects, clusterInfoOf(state)],
    corefile: hasDns ? corefileOf(networkingOf(configuration).dnsDomain, packagedImages !== undefined) : undefined,
    // With the generation, since kubeadm may have written its own in a time on hosts. A rotation publishes the CA itself.
    record: { ...clusterRecordOf(state), hosted: digestOf([objects, generation]).slice(0, 16) },
  };
}

/** Does for a hosted control plane what kubeadm does for one on hosts, on the same occasions. */
export const hostedClusterSettings: Resource = hostedResource("control-plane", (state) => {
  const [setup, before] = [setupOf(state), state.api?.record];
  const [onHosts] = configurationOf(state);
  if (!onHosts && before?.hosted === setup.record.hosted) return {};
  const { reason = "keeladm's own settings in it are out of date", values, removes } = onHosts ?? {};
  // What kubeadm has written differs a little from what keeladm does.
  const restarts = before && !before.hosted ? ["kube-proxy", "CoreDNS"] : onHosts?.restarts;
  return { changes: [configureCluster(undefined, setup, { reason, values, removes, restarts })] };
});
