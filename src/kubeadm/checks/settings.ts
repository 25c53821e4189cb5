// What is wrong with a well-formed file's settings. A command that only looks at a cluster, or rescues one, does not ask.
import { sections, writtenFlags } from "../../spec/checks/written-flags.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { findingAt, type Finding } from "../../spec/file-error.ts";
import { hostedOf } from "../../spec/resolve.ts";
import { clusterConfiguration, type ClusterConfiguration } from "../cluster-configuration.ts";
import { dialectOf } from "../dialect.ts";
import { componentsButEtcd } from "../paths.ts";
import { unsupportedFindings } from "../unsupported.ts";
import { installObstacle } from "../versions.ts";
import { checkConflicts } from "./conflicts.ts";
import { checkHostedSettings } from "./hosted.ts";
import { checkMounts } from "./mounts.ts";
import { kubeletSettingsOf } from "./places.ts";
import { checkReliedOn } from "./relied-on.ts";
import { checkUpstreamObjects } from "./upstream-objects.ts";

/** Each step counts on what those before it have checked, so the first to find an error is the last. */
function inTurn(...steps: readonly (() => readonly Finding[])[]): Finding[] {
  const findings: Finding[] = [];
  for (const step of steps) if (findings.every(({ warns }) => warns)) for (const each of step()) findings.push(each);
  return findings;
}

const checkKnownVersion = (cluster: Cluster, more: (configuration: ClusterConfiguration) => Finding[]): Finding[] =>
  inTurn(
    () => checkUpstreamObjects(cluster),
    () => checkConflicts(cluster, clusterConfiguration(cluster, undefined)),
    () => [
      ...(hostedOf(cluster)
        ? checkHostedSettings(cluster, clusterConfiguration(cluster, undefined))
        : checkMounts(cluster)),
      ...checkRepeats(cluster),
      ...more(clusterConfiguration(cluster, undefined)),
    ],
  );

/** What would fail with plain kubeadm too. The fields of a version that keeladm does not install are not known. */
export const checkForKubeadm = (cluster: Cluster): Finding[] =>
  installObstacle(cluster.kubernetes.version) ? [...checkRepeats(cluster)] : checkKnownVersion(cluster, () => []);

export function checkForKeeladm(cluster: Cluster): Finding[] {
  if (installObstacle(cluster.kubernetes.version))
    return unsupportedFindings(cluster, clusterConfiguration(cluster, undefined));
  return checkKnownVersion(cluster, (configuration) => [
    ...unsupportedFindings(cluster, configuration),
    ...checkReliedOn(cluster),
    ...checkRestarts(cluster),
    ...checkProxyMode(cluster),
  ]);
}

/** IPVS takes a Service's packets past the forward hook, where the agent's rules are. */
function* checkProxyMode({ kubernetes, kubeadm, network }: Cluster): Generator<Finding> {
  const isIpvs = kubernetes.kubeProxy.enabled && kubeadm.kubeProxyConfiguration.mode === "ipvs";
  if (isIpvs && network.cni.name === "bridge" && network.enforcePolicies)
    yield findingAt(
      ["spec", "kubeadm", "kubeProxyConfiguration", "mode"],
      ": keeladm cannot enforce NetworkPolicy beside ipvs; use another mode, or set network.enforcePolicies: false",
    );
}

function* checkRepeats(cluster: Cluster): Generator<Finding> {
  const { has } = dialectOf(cluster.kubernetes.version);
  const flags = [
    ...sections.flatMap((section) => writtenFlags(cluster, section)),
    ...cluster.pools.flatMap((_, index) => kubeletSettingsOf(cluster, index).flags),
  ];
  for (const { name, values, path } of flags) {
    if (values.length > 1 && !has("v1beta4")) yield findingAt(path, ": kubeadm can repeat a flag only from 1.31 on");
    else if (name === "service-account-issuer" && !has("flagsInOrder") && values.toSorted()[0] !== values[0])
      yield findingAt(path, `: this kubeadm sorts the values, so new tokens will name ${values.toSorted()[0]}`, {
        warns: true,
      });
  }
}

/** A unit that does not run is passed over, so a name that can be no unit would restart nothing, unnoticed. */
function* checkRestarts({ pools }: Cluster): Generator<Finding> {
  for (const [index, { role, files }] of pools.entries()) {
    for (const [at, { restart }] of files.entries()) {
      for (const [item, unit] of restart.entries()) {
        const [name, path] = [unit.replace(/\.service$/, ""), ["spec", "pools", index, "files", at, "restart", item]];
        const meant = componentsButEtcd.find((component) => component === `kube-${name}`);
        if (role === "worker" && componentsButEtcd.some((component) => component === name))
          yield findingAt(path, `: only a control plane runs ${name}; give this file to such a pool`);
        else if (name === "kube-proxy")
          yield findingAt(
            path,
            ": kube-proxy is a DaemonSet, and no unit; set it up with kubeadm.kubeProxyConfiguration",
          );
        else if (meant && role !== "worker")
          yield findingAt(path, `: this is taken for a unit of your own; the component is ${meant}`, { warns: true });
      }
    }
  }
}
