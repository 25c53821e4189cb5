// Two places in one file that say different things.
import { parseIp } from "../../spec/addresses.ts";
import {
  flagsOfKey,
  flagsOfPatch,
  patchPath,
  pathInKubeadm,
  sections,
  volumesOfKey,
  volumesOfPatch,
  writtenFlags,
  type WrittenVolume,
} from "../../spec/checks/written-flags.ts";
import { isPlainAddress } from "../../spec/cidr.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { findingAt, formatPath, type Finding, type Path } from "../../spec/file-error.ts";
import { flagsOfKeys } from "../../spec/hardening.ts";
import { isWritten } from "../../spec/reading/source.ts";
import { patchedAt } from "../../spec/reading/tree.ts";
import type { ClusterConfiguration } from "../cluster-configuration.ts";
import { dialectOf } from "../dialect.ts";
import { encryptionFlag } from "../encryption.ts";
import { encryptionConfigPath } from "../paths.ts";
import { kubeletSettingsOf } from "./places.ts";

const undoes = (path: Path, key: Path): Finding =>
  findingAt(path, ` undoes ${formatPath(key)}; set it there alone`, { atKey: true });

export function checkConflicts(cluster: Cluster, configuration: ClusterConfiguration): Finding[] {
  return [
    ...undoneFields(cluster),
    ...undoneNames(cluster, configuration),
    ...undoneLists(cluster),
    ...rivalFlags(cluster),
    ...rivalKubeletSettings(cluster),
  ];
}

/** A patch may change what keeladm chose, but not what the file says. */
function* undoneFields(cluster: Cluster): Generator<Finding> {
  const { kubernetes, network, artifacts, kubeadm, adopted } = cluster;
  const { version, kubeProxy } = kubernetes;
  const isSet = (key: string): boolean => isWritten(cluster, ["spec", ...key.split(".")]);
  // A network plugin that keeladm installs is told the ranges, whether or not the file names them.
  const isRangeUsed = (key: string): boolean => network.cni.name !== "none" || isSet(key);
  const inCluster = "clusterConfiguration";
  const fields: [
    keyof typeof kubeadm,
    field: string,
    key: string,
    isHeld: (key: string) => boolean,
    allowed: unknown[],
  ][] = [
    [inCluster, "apiVersion", "kubernetes.version", () => true, [dialectOf(version).apiVersion]],
    [inCluster, "kubernetesVersion", "kubernetes.version", () => true, [version, `v${version}`]],
    [inCluster, "networking.podSubnet", "network.podCIDRs", isRangeUsed, [network.podCIDRs.join()]],
    [inCluster, "networking.serviceSubnet", "network.serviceCIDRs", isRangeUsed, [network.serviceCIDRs.join()]],
    [inCluster, "imageRepository", "artifacts.imageRepository", isSet, [artifacts.imageRepository]],
    // kubeadm keeps no record of a phase that was skipped, so an adopted cluster may have no kube-proxy and not say so.
    [
      inCluster,
      "proxy.disabled",
      "kubernetes.kubeProxy.enabled",
      (key) => isSet(key) && !adopted,
      kubeProxy.enabled ? [false, null] : [true],
    ],
    ["kubeProxyConfiguration", "mode", "kubernetes.kubeProxy.mode", isSet, [kubeProxy.mode]],
  ];
  for (const [object, field, key, isHeld, allowed] of fields) {
    const given = patchedAt(kubeadm[object], field.split("."));
    if (given !== undefined && !allowed.includes(given) && isHeld(key))
      yield undoes(["spec", "kubeadm", object, ...field.split(".")], ["spec", ...key.split(".")]);
  }
}

/** kubeadm adds the endpoint of its own configuration by itself. */
function* undoneNames(
  { api, kubeadm }: Cluster,
  { controlPlaneEndpoint = "" }: ClusterConfiguration,
): Generator<Finding> {
  const given = patchedAt(kubeadm.clusterConfiguration, ["apiServer", "certSANs"]) as string[] | null | undefined;
  if (given === undefined) return;
  const endpoint = controlPlaneEndpoint.replace(/^\[(.*)\].*|:\d+$/, "$1");
  const names = new Set(
    [...(given ?? []), endpoint].map((name) => (isPlainAddress(name) ? parseIp(name) : name.toLowerCase())),
  );
  const lost = [...new Set([api.endpoint?.host ?? [], api.extraSANs].flat())].filter((name) => !names.has(name));
  const words = ` leaves out ${lost.join(", ")}, which spec.api puts in the certificate; list all names in api.extraSANs`;
  if (lost.length > 0) yield findingAt([...patchPath, "apiServer", "certSANs"], words, { atKey: true });
}

const mountOf = ({ hostPath, mountPath, readOnly, pathType }: WrittenVolume): string =>
  JSON.stringify([hostPath, mountPath, readOnly ?? false, pathType ?? ""]);

function* undoneLists(cluster: Cluster): Generator<Finding> {
  for (const section of sections) {
    const removalOf = (list: string): Path | undefined => {
      const path = [...pathInKubeadm(section), list];
      return patchedAt(cluster.kubeadm.clusterConfiguration, path) === null ? [...patchPath, ...path] : undefined;
    };
    const [flags, volumes] = [flagsOfPatch(cluster, section), volumesOfPatch(cluster, section)];
    for (const { name, values, path } of flagsOfKey(cluster, section)) {
      const rival = flags.find((flag) => flag.name === name && values.some((value) => !flag.values.includes(value)));
      const cause = removalOf("extraArgs") ?? rival?.path;
      if (cause) yield undoes(cause, path);
    }
    const removal =
      removalOf("extraArgs") ?? flags.find(({ name, values }) => name === encryptionFlag && values.length === 0)?.path;
    if (removal && section === "apiServer" && cluster.kubernetes.encryptSecrets)
      yield undoes(removal, ["spec", "kubernetes", "encryptSecrets"]);
    for (const own of volumesOfKey(cluster, section)) {
      const rival = volumes.find((volume) => volume.name === own.name && mountOf(volume) !== mountOf(own));
      const cause = removalOf("extraVolumes") ?? rival?.path;
      if (cause) yield undoes(cause, own.path);
    }
  }
}

const besideKey = (path: Path, name: string, key: string): Finding => ({
  path,
  atKey: true,
  message: `spec.kubernetes.${key} and ${name} cannot both be set; keep one of them`,
});

function* rivalFlags(cluster: Cluster): Generator<Finding> {
  const flags = writtenFlags(cluster, "apiServer");
  for (const [key, names] of Object.entries<readonly string[]>(flagsOfKeys)) {
    if (!cluster.kubernetes[key as keyof typeof flagsOfKeys]) continue;
    for (const { name, values, path } of flags)
      // A patch that repeats keeladm's own flag changes nothing.
      if (names.includes(name) && values.join() !== encryptionConfigPath)
        yield besideKey(path, `the API server's flag ${name}`, key);
  }
  const disabled = flags.find(({ name }) => name === "disable-admission-plugins");
  if (cluster.kubernetes.podSecurity && disabled?.values.join().split(",").includes("PodSecurity"))
    yield besideKey(disabled.path, "PodSecurity in disable-admission-plugins", "podSecurity");
}

/** Each keeps a kubelet from serving with a certificate of the cluster's CA. */
function* rivalKubeletSettings(cluster: Cluster): Generator<Finding> {
  if (!cluster.kubernetes.verifyKubelets) return;
  for (const index of cluster.pools.keys()) {
    const { flags, fields } = kubeletSettingsOf(cluster, index);
    for (const { name, values, path } of [...flags, ...fields]) {
      const value = values.at(-1);
      if (["tlsCertFile", "tls-cert-file"].includes(name) && value)
        yield besideKey(path, `the kubelet's ${name}`, "verifyKubelets");
      if (["serverTLSBootstrap", "rotate-server-certificates"].includes(name) && !/^(1|t|true)$/i.test(value ?? ""))
        yield besideKey(path, `the kubelet's ${name}: ${value || "null"}`, "verifyKubelets");
    }
  }
}
