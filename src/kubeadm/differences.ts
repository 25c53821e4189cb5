import { redactValue } from "../redact.ts";
import { withSortedKeys } from "../sorted-keys.ts";
import { components, encryptionConfigPath, type ComponentName } from "./paths.ts";

export interface Difference {
  readonly path: string;
  readonly from: string | undefined;
  readonly to: string | undefined;
}

/** What kubeadm fills in when it uploads a configuration. A field left out and one set to this are the same. */
export const kubeadmDefaults: Readonly<Record<string, string>> = {
  caCertificateValidityPeriod: "87600h0m0s",
  certificateValidityPeriod: "8760h0m0s",
  certificatesDir: "/etc/kubernetes/pki",
  clusterName: "kubernetes",
  "dns.disabled": "false",
  encryptionAlgorithm: "RSA-2048",
  "etcd.local.dataDir": "/var/lib/etcd",
  imageRepository: "registry.k8s.io",
  "networking.dnsDomain": "cluster.local",
  "proxy.disabled": "false",
};

const below = (path: string, key: string): string => (path ? `${path}.${key}` : key);

/** The leaves of a configuration by their dotted paths. A flag is a leaf too, under its name. */
function flatten(value: unknown, path = "", leaves = new Map<string, string>()): Map<string, string> {
  if (Array.isArray(value) && path.endsWith(".extraArgs") && value.every(isFlag)) {
    for (const flag of value) {
      const [earlier, text] = [leaves.get(below(path, flag.name)), textOf(flag.value ?? "")];
      leaves.set(below(path, flag.name), earlier === undefined ? text : `${earlier}, ${text}`);
    }
  } else if (Array.isArray(value) && /(^|\.)extraArgs\.[^.]+$/.test(path)) {
    // A kubelet's repeated flag, whose values kubeadm may have sorted.
    leaves.set(path, value.map(textOf).sort().join(", "));
  } else if (Array.isArray(value)) {
    if (value.length > 0) leaves.set(path, JSON.stringify(value, asUploaded));
  } else if (isNested(value)) {
    for (const [key, child] of Object.entries(value)) flatten(child, below(path, key), leaves);
  } else if (value !== undefined && value !== null) {
    const text = path.endsWith("ValidityPeriod") ? asGoDuration(textOf(value)) : textOf(value);
    if (kubeadmDefaults[path] !== text) leaves.set(path, text);
  }
  return leaves;
}

const textOf = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

/** The escape hatch can put anything into a list of flags. */
function isFlag(item: unknown): item is { name: string; value?: unknown } {
  return isNested(item) && typeof item.name === "string";
}

const secondsIn: Readonly<Record<string, number>> = { h: 3600, m: 60, s: 1 };

/** Reads a duration as Go writes it, such as `1.5h` or `8760h0m0s`. Anything else is 0. */
export function goSeconds(text: string): number {
  if (!/^([\d.]{1,12}[hms]){1,3}$/.test(text)) return 0;
  return [...text.matchAll(/([\d.]+)(\w)/g)].reduce(
    (sum, [, count, unit = ""]) => sum + (Number(count) || 0) * (secondsIn[unit] ?? 0),
    0,
  );
}

/** kubeadm uploads `720h` as `720h0m0s`, and `90m` as `1h30m0s`. */
function asGoDuration(text: string): string {
  const total = goSeconds(text);
  if (total === 0) return text;
  return `${Math.floor(total / 3600)}h${Math.floor(total / 60) % 60}m${total % 60}s`.replace(/^0h(0m)?/, "");
}

/** kubeadm reorders the keys of a list's items, and drops a volume's `readOnly: false`. */
function asUploaded(key: string, value: unknown): unknown {
  if (key === "readOnly" && value === false) return undefined;
  return withSortedKeys(key, value);
}

const isNested = (value: unknown): value is Record<string, unknown> => typeof value === "object" && value !== null;

/** Unlike `isDeepStrictEqual`, it overlooks a key that is `undefined`, as the leaves do. */
function isAlike(a: unknown, b: unknown): boolean {
  if (!isNested(a) || !isNested(b)) return a === b;
  if (Array.isArray(a) || Array.isArray(b)) return JSON.stringify(a) === JSON.stringify(b);
  for (const key in a) if (!isAlike(a[key], b[key])) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

export function differences(from: object, to: object): Difference[] {
  // Each plan asks this several times for each node, and nearly all are the same.
  if (isAlike(from, to)) return [];
  const [before, after] = [flatten(from), flatten(to)];
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => before.get(path) !== after.get(path))
    .map((path) => ({ path, from: before.get(path), to: after.get(path) }));
}

/** `null` is a value that is not set. One that looks like a secret is `[removed]`. */
export interface ChangedValue {
  readonly path: string;
  readonly from: string | null;
  readonly to: string | null;
}

/** With kubeadm's default for a value that is not set, and without what looks like a secret. */
export function printableDifference({ path, from, to }: Difference): ChangedValue {
  const show = (value: string | undefined): string | null =>
    value === undefined ? (kubeadmDefaults[path] ?? null) : redactValue(path.slice(path.lastIndexOf(".") + 1), value);
  return { path, from: show(from), to: show(to) };
}

export const describeDifference = (difference: Difference): string =>
  describePrintable(printableDifference(difference));

export function describePrintable({ path, from, to }: ChangedValue): string {
  const show = (value: string | null): string => (value === null ? "(unset)" : value || '""');
  return `${path}: ${show(from)} → ${show(to)}`;
}

/** Changing one of these in a ClusterConfiguration would cut running nodes or pods off. */
export function isFixedAtCreation({ path, from, to }: Difference): boolean {
  // Without its key, no Secret could be read.
  if (from === encryptionConfigPath) return true;
  // Under another prefix, the cluster would be empty.
  if (path === "apiServer.extraArgs.etcd-prefix") return (from ?? "/registry") !== (to ?? "/registry");
  return /^(networking|controlPlaneEndpoint|certificatesDir|clusterName|proxy|etcd\.(external|local\.dataDir))(\.|$)/.test(
    path,
  );
}

/** keeladm looks for certificates and etcd's data in kubeadm's usual places, and nowhere else. */
export function unsupportedSettings(configuration: object): { path: string; message: string }[] {
  return [...flatten(configuration).keys()]
    .filter((path) =>
      /^(certificatesDir|etcd\.local\.(dataDir|extraArgs\.data-dir)|etcd\.external\.endpoints)$/.test(path),
    )
    .map((path) => ({ path, message: `keeladm cannot manage a cluster that sets kubeadm's ${path}` }));
}

export function changesCertificateNames({ path }: Difference): boolean {
  return /^(apiServer\.certSANs|etcd\.local\.(server|peer)CertSANs)$/.test(path);
}

const sections: Record<string, readonly ComponentName[]> = {
  etcd: ["etcd"],
  apiServer: ["kube-apiserver"],
  controllerManager: ["kube-controller-manager"],
  scheduler: ["kube-scheduler"],
  // etcd follows with the kubelet, whose upgrade restarts it in any case.
  kubernetesVersion: ["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
  imageRepository: components,
  featureGates: components,
};

/** The components whose manifests can change. A new certificate needs no restart: they read it while they run. */
export function affectedComponents(list: readonly Difference[]): ComponentName[] {
  const affected = list
    .filter((entry) => !changesCertificateNames(entry))
    .flatMap(({ path }) => sections[path.split(".")[0] ?? ""] ?? []);
  return components.filter((component) => affected.includes(component));
}
