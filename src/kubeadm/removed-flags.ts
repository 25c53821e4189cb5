import { etcdMinorOf, versionOf, type ClusterConfiguration } from "./cluster-configuration.ts";
import { differences } from "./differences.ts";
import { minorOf } from "./versions.ts";

/** Flags by the minor version that dropped them. A program does not start with a flag that it does not know. */
type Removals = Readonly<Record<number, RegExp>>;

const cadvisorFlags = [
  "application-metrics-count-limit|boot-id-file|container-hints|containerd|containerd-namespace|enable-load-reader",
  "event-storage-(age|event)-limit|global-housekeeping-interval|log-cadvisor-usage|machine-id-file|storage-driver-.*",
];

const kubelet: Removals = {
  34: /^(cloud-config|register-schedulable)$/,
  35: /^pod-infra-container-image$/,
  37: new RegExp(`^(${cadvisorFlags.join("|")})$`),
};

/** By their sections of a ClusterConfiguration. */
const controlPlane: Readonly<Record<string, Removals>> = {
  apiServer: { 33: /^cloud-(provider|config)$/ },
  controllerManager: { 37: /^concurrent-service-syncs$/ },
};

/** By etcd's own minor version. */
const etcd: Removals = {
  6: /^(enable-v2|experimental-enable-v2v3|proxy(-.*)?)$/,
  7: /^(discovery(-proxy)?|experimental-.*)$/,
};

/** Kubernetes takes `_` for `-` in a flag's name. */
function removedIn(removals: Removals, flag: string, minor: number): string | undefined {
  const name = flag.replaceAll("_", "-");
  return Object.entries(removals).find(([since, names]) => Number(since) <= minor && names.test(name))?.[0];
}

export const isRemovedKubeletFlag = (flag: string, version: string): boolean =>
  removedIn(kubelet, flag, minorOf(version)) !== undefined;

/** `place` is where the flags are set. */
export function removedKubeletFlags(place: string, flags: readonly string[], version: string): string[] {
  return flags.flatMap((flag) => {
    const since = removedIn(kubelet, flag, minorOf(version));
    return since ? `the kubelet has no --${flag} from Kubernetes 1.${since} on; take it out of ${place}` : [];
  });
}

export function removedControlPlaneFlags(configuration: ClusterConfiguration): { path: string; message: string }[] {
  return differences({}, configuration).flatMap(({ path }) => {
    const [, section = "", flag = ""] = /^(\w+)(?:\.local)?\.extraArgs\.(.*)/.exec(path) ?? [];
    const [line, since] =
      section === "etcd"
        ? ["etcd 3", removedIn(etcd, flag, etcdMinorOf(configuration))]
        : ["Kubernetes 1", removedIn(controlPlane[section] ?? {}, flag, minorOf(versionOf(configuration)))];
    const message = `${section} has no --${flag} from ${line}.${since} on; take it out of its extraArgs`;
    return since ? { path, message } : [];
  });
}
