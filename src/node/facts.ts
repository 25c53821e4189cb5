import { basename } from "node:path";
import { parseOsRelease, type OperatingSystem } from "../artifacts/os-packages.ts";
import { packagedImagesPath } from "../artifacts/packaged-images.ts";
import type { Host } from "../clients/host/host.ts";
import { lines, run } from "../clients/host/run.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { backendsIn } from "../resources/balancer/balancer.ts";
import { parsePlaced, type Placed } from "../resources/files/placed-files.ts";
import { parseOsFacts, type OsFacts } from "../resources/os/facts.ts";
import { parseRuntimeFacts, type RuntimeFacts } from "../resources/software/facts.ts";
import { decodeRecord } from "../stored.ts";
import { parseCertificates, type CertificateFile } from "./certificate-files.ts";
import { factsCommand, watchedPrograms, watchedUnits, type Section } from "./facts-script.ts";
import { noticeIn } from "./generation.ts";
import { parseNetworks, type HostNetworks } from "./networks.ts";
import { nodePaths } from "./paths.ts";
import { foundingVersion, type EdgeLink, type Founding, type Identity, type NodeRecord } from "./records.ts";
import type { ChangeSubject } from "./undo.ts";

export interface Facts extends HostNetworks, OsFacts, RuntimeFacts {
  readonly hostName: string;
  readonly kernel: string;
  readonly os: OperatingSystem;
  /** As Go names it, where it is one that keeladm installs on. */
  readonly architecture: string;
  readonly machineId: string;
  /** The host's own clock, in milliseconds since 1970. */
  readonly time: number;
  /** How far that clock is ahead of the operator's, beyond what the command's own duration could explain. */
  readonly clockOffset: number;
  readonly cpus: number;
  readonly memoryMiB: number;
  readonly systemd: boolean;
  readonly localHost: boolean;
  readonly listeningPorts: readonly number[];
  readonly missingPrograms: readonly string[];
  readonly placed: Placed;
  readonly loadedImages: readonly string[];
  /** Known only for a host that has not joined. */
  readonly versions: Readonly<Partial<Record<"kubeadm" | "kubelet" | "node" | "haproxy", string>>>;
  /** Changes when one of those programs is replaced. */
  readonly programFiles?: string;
  readonly stagedVersions: readonly string[];
  readonly images: PackagedImages | undefined;
  readonly activeUnits: readonly string[];
  readonly fileHashes: Readonly<Record<string, string>>;
  readonly backends: readonly string[];
  readonly identity: Identity | undefined;
  readonly founding: Founding | undefined;
  readonly record: NodeRecord | undefined;
  readonly edgeLink?: EdgeLink | undefined;
  /** When its token for the edge cluster was issued, or 0. */
  readonly edgeTokenTime?: number;
  /** The paths of those under /etc/kubernetes that are not empty. */
  readonly kubernetesFiles: readonly string[];
  readonly manifests: readonly string[];
  readonly hasKubeletConfig: boolean;
  /** A join has begun, and has not succeeded. */
  readonly joinPending: boolean;
  /** It was left behind by a recovery or a restore, and has stopped serving. */
  readonly fenced: boolean;
  /** The generation of etcd that it has been told of, or 0. Any node can claim any. */
  readonly announcedGeneration: number;
  readonly hasKubeletKubeconfig: boolean;
  /** The CA that kubeadm uses is not the one that keeladm gave the balancer. */
  readonly otherAuthority?: boolean;
  readonly hasAdminConfig: boolean;
  readonly hasEtcdData: boolean;
  readonly certificates: readonly CertificateFile[];
  readonly snapshots: readonly { readonly name: string; readonly time: number }[];
  /** A command of an earlier run is still changing the host. */
  readonly busy: boolean;
  /** What a run that was killed was changing. */
  readonly interrupted: ChangeSubject | undefined;
  readonly restartDue: boolean;
}

/** `earlier` facts of the same host spare it the work of telling its programs' versions again. */
export async function gatherFacts(host: Host, earlier?: Facts): Promise<Facts> {
  const known = earlier?.versions.kubeadm === undefined ? undefined : earlier;
  const asked = Date.now();
  const output = await run(host, factsCommand(known?.programFiles ?? "none"));
  const facts = parseFacts(output, { asked, answered: Date.now() }, host.label);
  return known && known.programFiles === facts.programFiles ? { ...facts, versions: known.versions } : facts;
}

const goNames: Readonly<Record<string, string>> = { x86_64: "amd64", aarch64: "arm64" };

export function parseFacts(
  output: string,
  { asked, answered }: { asked: number; answered: number },
  label: string,
): Facts {
  const sections = new Map([...output.matchAll(/\0(\w+)\0([^\0]*)/g)].map(([, name, body]) => [name, body]));
  const text = (name: Section): string => sections.get(name)?.trim() ?? "";
  const list = (name: Section): string[] => lines(text(name));
  const pairs = (name: Section, pattern: RegExp): [string, string][] =>
    [...text(name).matchAll(pattern)].map(([, a = "", b = ""]) => [a, b]);
  const record = <T extends object>(name: Section, path: string, newest?: number): T | undefined =>
    sections.get(name) ? decodeRecord<T>(text(name), `${path} on ${label}`, newest) : undefined;

  const [time, kubernetesFiles] = [Number(text("time")), list("kubernetesFiles")];
  return {
    hostName: text("hostName"),
    kernel: text("kernel"),
    os: parseOsRelease(text("osRelease")),
    architecture: goNames[text("architecture")] ?? text("architecture"),
    ...parseOsFacts(text),
    machineId: text("machineId"),
    time,
    clockOffset: time - Math.min(Math.max(time, asked), answered),
    cpus: Number(text("cpus")),
    memoryMiB: Math.floor(Number(/MemTotal:\s*(\d+)/.exec(text("memory"))?.[1]) / 1024),
    systemd: text("systemd") !== "",
    localHost: text("container") === "keeladm",
    ...parseNetworks(text("addresses"), { 4: text("defaultRoutes4"), 6: text("defaultRoutes6") }, list("advertised")),
    listeningPorts: list("listening").map((line) => Number(/:(\d+)\s/.exec(line.replace(/\[.*?\]/g, ""))?.[1])),
    missingPrograms: watchedPrograms.filter((name) => !list("programs").includes(name)),
    ...parseRuntimeFacts(text),
    placed: parsePlaced(text("placed"), label),
    loadedImages: list("loadedImages"),
    versions: Object.fromEntries(pairs("versions", /^(\w+) .*?[v ](\d+\.\d+\.\d+)/gm)),
    programFiles: text("programFiles"),
    stagedVersions: list("staged"),
    images: record("images", packagedImagesPath),
    activeUnits: watchedUnits.filter((_, index) => /^(active|reloading)$/.test(list("units")[index] ?? "")),
    fileHashes: Object.fromEntries(pairs("hashes", /^(\w+) {2}(.*)$/gm).map(([hash, path]) => [path, hash])),
    backends: backendsIn(text("balancer")),
    identity: record("identity", nodePaths.identity),
    founding: record("founding", nodePaths.founding, foundingVersion),
    record: record("record", nodePaths.record),
    edgeLink: record("edgeLink", nodePaths.edgeLink),
    edgeTokenTime: Number(text("edgeTokenTime")),
    kubernetesFiles,
    manifests: list("manifests").map((name) => basename(name, ".yaml")),
    hasKubeletConfig: text("kubeletConfig") !== "",
    joinPending: text("joinPending") !== "",
    fenced: text("fenced") !== "",
    announcedGeneration: noticeIn(text("generation"))?.generation ?? 0,
    hasKubeletKubeconfig: kubernetesFiles.includes(kubeadmPaths.kubeletKubeconfig),
    otherAuthority: text("otherAuthority") !== "",
    hasAdminConfig: kubernetesFiles.includes(kubeadmPaths.adminConfig),
    hasEtcdData: text("etcdData") !== "",
    certificates: parseCertificates(text("certificates")),
    snapshots: pairs("snapshots", /^(\d+) (.*)$/gm).map(([seconds, path]) => ({
      name: basename(path),
      time: Number(seconds) * 1000,
    })),
    busy: text("busy") !== "",
    interrupted: (text("interrupted") || undefined) as ChangeSubject | undefined,
    restartDue: text("restartDue") !== "",
  };
}

export function holdsKubernetes(facts: Facts): boolean {
  return facts.hasKubeletKubeconfig || facts.hasEtcdData || facts.manifests.length > 0 || facts.certificates.length > 0;
}
