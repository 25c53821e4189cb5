import { osPrograms } from "../artifacts/os-packages.ts";
import { packagedImagesPath } from "../artifacts/packaged-images.ts";
import { script, type Argv } from "../clients/host/host.ts";
import { changeLockPath } from "../clients/host/lock.ts";
import { resolvedConfPath } from "../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { memoized } from "../memoized.ts";
import { printDriftedFiles } from "./baseline.ts";
import { listCertificatesScript } from "./certificate-files.ts";
import { nodePaths, units } from "./paths.ts";
import { printFile, type Probe } from "./probes.ts";

/** A host that is shutting down may answer for minutes, and can take no change. After five, the order has had no effect. */
export const printIfGoingDown = `[[ ! -e ${nodePaths.goingDown} ]] || find ${nodePaths.goingDown} -mmin -5`;

/** Those of which keeladm asks whether a host has them. */
export const watchedPrograms = ["kubeadm", "kubelet", "containerd", "ctr", "runc", "node", ...Object.keys(osPrograms)];
export const watchedUnits: readonly string[] = ["containerd.service", "kubelet.service", ...Object.values(units)];

const files = {
  hostName: "/proc/sys/kernel/hostname",
  kernel: "/proc/sys/kernel/osrelease",
  machineId: "/etc/machine-id",
  container: "/run/systemd/container",
  memory: "/proc/meminfo",
  identity: nodePaths.identity,
  founding: nodePaths.founding,
  record: nodePaths.record,
  images: packagedImagesPath,
  generation: nodePaths.generation,
  interrupted: `${nodePaths.previous}/subject`,
};

const existing = {
  systemd: "/run/systemd/system",
  kubeletConfig: kubeadmPaths.kubeletConfig,
  joinPending: nodePaths.pendingRecord,
  fenced: nodePaths.fenced,
  runsResolved: resolvedConfPath,
  etcdData: `${kubeadmPaths.etcdData}/member/wal`,
};

const hasJoined = `[[ -e ${nodePaths.record} && -e ${kubeadmPaths.kubeletKubeconfig} ]]`;

// A run reads each host many times, and starting a process is most of what that costs.
const commands = {
  // First, since all that follows may be out of date by the time that a change which was under way has ended.
  busy: `[[ ! -e ${changeLockPath} ]] || flock -n 0 <${changeLockPath} || echo yes; ${printIfGoingDown}`,
  // Whole seconds would date records out of order. Two numbers, since the Rust coreutils can drop a fraction's leading zeros.
  time: "date '+%s %N'",
  cpus: "nproc",
  addresses: "ip -json address show up scope global",
  defaultRoutes4: "ip -4 -json route show default",
  defaultRoutes6: "ip -6 -json route show default",
  advertised: `for path in /proc/sys/net/ipv6/conf/*; do read -r on <$path/accept_ra && ((on)) && echo "\${path##*/}"; done`,
  architecture: "echo $HOSTTYPE",
  listening: "ss -Hltn",
  programs: `for name in ${watchedPrograms.join(" ")}; do hash $name && echo $name; done`,
  units: `systemctl is-active ${watchedUnits.join(" ")}`,
  manifests: `for path in ${kubeadmPaths.manifests}/*; do [[ -s $path ]] && echo "\${path##*/}"; done`,
  kubernetesFiles: `[[ -e ${kubeadmPaths.root} ]] && find -L ${kubeadmPaths.root} -type f -size +0c`,
  driftedFiles: printDriftedFiles,
  certificates: `(${listCertificatesScript})`,
  programFiles: `${hasJoined} || { files=$(stat -L --printf '%i-%Y,' $(command -v kubeadm kubelet node haproxy)); echo "$files"; }`,
  // Starting these is the slowest part. So it is left out for a node that has joined, and for programs that were asked before.
  versions: `${hasJoined} || [[ $files == "$1" ]] ||
    { echo "kubeadm $(kubeadm version -o short)" & echo "kubelet $(kubelet --version)" & echo "node $(node --version)" & echo "haproxy $(haproxy -v | head -n 1)"; wait; }`,
};

export type Section = keyof typeof files | keyof typeof existing | keyof typeof commands;

const sections = [
  ...Object.entries(commands),
  ...Object.entries(files).map(([name, path]) => [name, printFile(path)]),
  ...Object.entries(existing).map(([name, path]) => [name, `[[ -e ${path} ]] && echo yes`]),
];

const printing = (parts: readonly (readonly string[])[]): string =>
  [
    // Text only passes through, and with no locale to load every program starts sooner. So does a Go program that
    // is only asked for its version, if it collects no garbage.
    `set +e; exec 2>/dev/null; export LC_ALL=C GOGC=off GOMAXPROCS=1; PATH=${nodePaths.nodeRuntime}/bin:$PATH`,
    ...parts.map(([name, command]) => `printf '\\0${name}\\0'; ${command}`),
    "printf '\\0end'",
  ].join("\n");

const scriptWith = memoized((probes: readonly Probe[]): string =>
  printing([...sections, ...probes.flatMap((probe) => Object.entries(probe.commands))]),
);

const withinAMinute = (text: string, ...args: string[]): Argv => ["timeout", "60", ...script(text, ...args)];

/** Prints only the sections that tell whose a host is. */
export const identificationCommand: Argv = withinAMinute(
  printing((["machineId", "identity", "record"] as const).map((name) => [name, printFile(files[name])])),
);

/**
 * Prints all that keeladm needs to know of a host, as sections between NUL bytes. It changes nothing and reads no key
 * out. `knownPrograms` is the `programFiles` section of an earlier run of it.
 */
export const factsCommand = (probes: readonly Probe[], knownPrograms: string): Argv =>
  withinAMinute(scriptWith(probes), knownPrograms);
