import { posix } from "node:path";
import type { ClusterConfiguration } from "./cluster-configuration.ts";
import type { Argument } from "./dialect.ts";
import { components, kubeadmPaths, sharedKeyNames, type ComponentName } from "./paths.ts";
import { parseLeniently, type Flag } from "./static-pod.ts";

const { root, pki } = kubeadmPaths;

/** What kubeadm makes on each control plane from the shared keys, by the phase that does. */
export const derivedFiles: ReadonlyMap<string, readonly string[]> = new Map([
  ...["apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client"]
    .concat("etcd/server", "etcd/peer", "etcd/healthcheck-client")
    .map((name): [string, string[]] => [
      `certs ${name.replace("/", "-")}`,
      [`${pki}/${name}.crt`, `${pki}/${name}.key`],
    ]),
  ...["admin", "controller-manager", "scheduler"].map((name): [string, string[]] => [
    `kubeconfig ${name}`,
    [`${root}/${name}.conf`],
  ]),
]);

export const sharedKeyPaths: readonly string[] = sharedKeyNames.map((name) => `${pki}/${name}`);

export const isKubeadmsOwn = (path: string): boolean =>
  sharedKeyPaths.includes(path) || [...derivedFiles.values()].some((paths) => paths.includes(path));

/** The `extraArgs` of these components. */
export function configuredFlags(
  { apiServer, controllerManager, scheduler, etcd }: ClusterConfiguration,
  names: readonly ComponentName[] = components,
): Flag[] {
  const byName = {
    etcd: etcd?.local,
    "kube-apiserver": apiServer,
    "kube-controller-manager": controllerManager,
    "kube-scheduler": scheduler,
  };
  return (names.map((name) => byName[name]) as ({ extraArgs?: unknown } | undefined)[])
    .flatMap((section) => (Array.isArray(section?.extraArgs) ? (section.extraArgs as Argument[]) : []))
    .map(({ name, value }) => [name, String(value)]);
}

/** Of a flag that is given twice, the last counts. */
export const configuredValue = (
  configuration: ClusterConfiguration,
  component: ComponentName,
  flag: string,
): string | undefined => configuredFlags(configuration, [component]).findLast(([name]) => name === flag)?.[1];

/** The paths in flags that a component reads. It writes those of logs and data. */
export function pathsIn(flags: readonly Flag[]): string[] {
  return flags
    .filter(([name]) => !/(^|-)(log-(path|file|outputs)|dir)$/.test(name))
    .flatMap(([, value]) => value.split(/[,:]/))
    .filter((word) => /^\/[^/]/.test(word));
}

/** In a kubeconfig and an admission configuration, these may be relative to the file. */
const pathKeys = /^(path|kubeConfigFile|certificate-authority|client-certificate|client-key|tokenFile)$/;

/** The paths that a file of settings names in its turn. */
export function pathsInSettings(text: string, file: string): string[] {
  const found: string[] = [];
  JSON.stringify(parseLeniently(text), (key, value: unknown) => {
    if (typeof value === "string" && (pathKeys.test(key) || /^\/[^\n]*$/.test(value)))
      found.push(posix.resolve(posix.dirname(file), value));
    return value;
  });
  return found;
}
