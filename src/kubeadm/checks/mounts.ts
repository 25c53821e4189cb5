// A component runs in a container, and sees only the files that are mounted into it.
import { posix } from "node:path";
import {
  sections,
  writtenFlags,
  writtenVolumes,
  type Section,
  type WrittenVolume,
} from "../../spec/checks/written-flags.ts";
import type { Cluster, Volume } from "../../spec/cluster.ts";
import { findingAt, formatPath, quoted, type Finding } from "../../spec/file-error.ts";
import { apiServerPaths, kubeadmPaths } from "../paths.ts";

const { root, pki, etcdData } = kubeadmPaths;
const { settings, auditLogs } = apiServerPaths;

type Mount = Pick<Volume, "name" | "mountPath" | "readOnly">;

const readOnly = (name: string, mountPath: string): Mount => ({ name, mountPath, readOnly: true });

/** kubeadm mounts all but the first only where the host has them. */
const trustStores = ["/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates"]
  .concat("/usr/share/ca-certificates", "/usr/local/share/ca-certificates")
  .map((path, index) => readOnly(index === 0 ? "ca-certs" : path.slice(1).replaceAll("/", "-"), path));

/** A volume of the same name takes the place of one of these. */
const kubeadmMounts: Readonly<Record<Section, readonly Mount[]>> = {
  etcd: [
    { name: "etcd-certs", mountPath: `${pki}/etcd` },
    { name: "etcd-data", mountPath: etcdData },
  ],
  apiServer: [readOnly("k8s-certs", pki), ...trustStores],
  controllerManager: [
    readOnly("k8s-certs", pki),
    readOnly("kubeconfig", `${root}/controller-manager.conf`),
    { name: "flexvolume-dir", mountPath: "/usr/libexec/kubernetes/kubelet-plugins/volume/exec" },
    ...trustStores,
  ],
  scheduler: [readOnly("kubeconfig", `${root}/scheduler.conf`)],
};

const readsFile =
  /(-(ca|cert|key)?file|kubeconfig|(^|(?<!runtime)-)config|-manifest|-filepath-\w+|^kubelet-(certificate-authority|client-(certificate|key))|^tls-sni-cert-key)$/;
const writesFile = /^(audit-log-path|log-outputs)$/;

/** The files that a flag's value names. */
function filesIn(name: string, value: string): string[] {
  if (name === "tls-sni-cert-key") return value.replace(/:.*/, "").split(",");
  if (name === "log-outputs") return value.split(",").filter((each) => each.startsWith("/"));
  if (name === "audit-log-path" && value === "-") return [];
  return readsFile.test(name) || writesFile.test(name) ? [value] : [];
}

const isIn = (folder: string, path: string): boolean => !/^\.\.(\/|$)/.test(posix.relative(folder, path));

export function checkMounts(cluster: Cluster): Finding[] {
  return sections.flatMap((section) => [...checkVolumes(cluster, section), ...checkFiles(cluster, section)]);
}

function* checkVolumes(cluster: Cluster, section: Section): Generator<Finding> {
  const earlier: WrittenVolume[] = [];
  for (const volume of writtenVolumes(cluster, section)) {
    const { name, hostPath, mountPath, path } = volume;
    const twin = earlier.find((other) => other.name === name || other.mountPath === mountPath);
    const own = kubeadmMounts[section].filter((mount) => !trustStores.slice(1).includes(mount));
    const replaced = own.find((mount) => mount.name === name && /^(k8s-certs|kubeconfig)$/.test(name));
    const covered = own.find((mount) => mount.name !== name && mount.mountPath === mountPath);
    if (!hostPath?.startsWith("/") || !mountPath) yield findingAt(path, " needs an absolute hostPath and a mountPath");
    // A cluster that keeladm once made may be adopted again.
    else if (name.startsWith("keeladm-") && !cluster.adopted)
      yield findingAt([...path, "name"], ": names that start with keeladm- are for keeladm's own volumes");
    else if (twin)
      yield findingAt(path, ` has the ${twin.name === name ? "name" : "mountPath"} of ${formatPath(twin.path)}`);
    else if (replaced && !isIn(mountPath, replaced.mountPath))
      yield findingAt(
        [...path, "name"],
        ` would replace kubeadm's volume for ${replaced.mountPath}; choose another name`,
      );
    else if (covered) yield findingAt([...path, "mountPath"], `: kubeadm mounts ${mountPath} already`);
    else if (section === "apiServer" && isIn(settings, mountPath) && hostPath !== mountPath)
      yield findingAt([...path, "mountPath"], `: keeladm mounts its own files at ${settings}`);
    earlier.push(volume);
  }
}

function* checkFiles(cluster: Cluster, section: Section): Generator<Finding> {
  const [flags, volumes] = [writtenFlags(cluster, section), writtenVolumes(cluster, section)];
  const audits = cluster.kubernetes.audit !== false && !flags.some(({ name }) => name === "audit-policy-file");
  const mounts: Mount[] = [
    ...volumes.filter(({ mountPath }) => mountPath),
    ...kubeadmMounts[section].filter(({ name }) => !volumes.some((volume) => volume.name === name)),
    ...(section === "apiServer" && audits ? [{ name: "keeladm-audit", mountPath: auditLogs }] : []),
  ].sort((a, b) => b.mountPath.length - a.mountPath.length);
  for (const { name, values, path } of flags) {
    for (const file of values.flatMap((value) => filesIn(name, value))) {
      if (file === "" || /^\/dev\/(std(out|err)|null)$/.test(file)) continue;
      const writes = writesFile.test(name);
      const mount = mounts.find(({ mountPath }) => file.startsWith("/") && isIn(posix.resolve("/", mountPath), file));
      const remedy =
        section === "etcd"
          ? `etcd sees only ${pki}/etcd and ${etcdData}`
          : `add ${writes ? "a writable" : "a"} volume for it to kubernetes.${section}.extraVolumes`;
      const moved = volumes.find(({ hostPath }) => hostPath && file.startsWith("/") && isIn(hostPath, file));
      const advice = moved
        ? `the volume ${moved.name} has it at ${posix.join(moved.mountPath, posix.relative(moved.hostPath, file))}`
        : remedy;
      // A cluster can have run like that: the log is lost at each restart, and only an in-tree provider reads the other.
      const warns = (writes || name === "cloud-config") && cluster.adopted !== undefined;
      if (!mount) yield findingAt(path, `: ${quoted(file)} is in none of the pod's volumes; ${advice}`, { warns });
      else if (writes && mount.readOnly)
        yield findingAt(path, `: ${quoted(file)} is in the read-only volume ${mount.name}; ${remedy}`);
    }
  }
}
