import { basename } from "node:path";
import { packagedImagesPath } from "../artifacts/packaged-images.ts";
import type { Host } from "../clients/host/host.ts";
import { lines, run } from "../clients/host/run.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import { kubeadmPaths } from "../kubeadm/paths.ts";
import { decodeRecord } from "../stored.ts";
import { parseDriftedFiles, type DriftedFile } from "./baseline.ts";
import { parseCertificates, pemsIn, type CertificateFile } from "./certificate-files.ts";
import { factsCommand, identificationCommand, watchedPrograms, watchedUnits, type Section } from "./facts-script.ts";
import { noticeIn } from "./generation.ts";
import { parseNetworks, type HostNetworks } from "./networks.ts";
import { nodePaths } from "./paths.ts";
import { pairsIn, type Probe } from "./probes.ts";
import { foundingVersion, type Founding, type Identity, type NodeRecord } from "./records.ts";
import type { ChangeSubject } from "./undo.ts";

/** What one command tells of a host. Each `Probe` adds its own fields. */
export interface Facts extends CoreFacts {}

/** Which machine a host is, and whose. */
export interface Identification {
  readonly machineId: string;
  readonly identity: Identity | undefined;
  readonly record: NodeRecord | undefined;
}

/** What tells whose a host is, and how far it has come. */
interface CoreFacts extends Identification, HostNetworks {
  readonly hostName: string;
  readonly kernel: string;
  /** As Go names it, where it is one that keeladm installs on. */
  readonly architecture: string;
  /** The host's own clock, in milliseconds since 1970. */
  readonly time: number;
  /** How far that clock is ahead of the operator's, beyond what the command's own duration could explain. */
  readonly clockOffset: number;
  readonly cpus: number;
  readonly memoryMiB: number;
  readonly systemd: boolean;
  readonly localHost: boolean;
  readonly runsResolved: boolean;
  readonly listeningPorts: readonly number[];
  readonly missingPrograms: readonly string[];
  /** Known only for a host that has not joined. */
  readonly versions: Readonly<Partial<Record<"kubeadm" | "kubelet" | "node" | "haproxy", string>>>;
  /** Changes when one of those programs is replaced. */
  readonly programFiles?: string;
  readonly images: PackagedImages | undefined;
  readonly activeUnits: readonly string[];
  readonly founding: Founding | undefined;
  /** The paths of those under /etc/kubernetes that are not empty. */
  readonly kubernetesFiles: readonly string[];
  readonly manifests: readonly string[];
  readonly driftedFiles: readonly DriftedFile[];
  readonly hasKubeletConfig: boolean;
  /** A join has begun, and has not succeeded. */
  readonly joinPending: boolean;
  /** It was left behind by a recovery or a restore, and has stopped serving. */
  readonly fenced: boolean;
  /** The generation of etcd that it has been told of, or 0. Any node can claim any. */
  readonly announcedGeneration: number;
  readonly hasKubeletKubeconfig: boolean;
  /** The CAs that keeladm has given the balancer and the agent. There are two only while the node changes from one to the other. */
  readonly trusted?: readonly string[];
  /** kubeadm's file has none of those. */
  readonly otherAuthority?: boolean;
  readonly hasAdminConfig: boolean;
  readonly hasEtcdData: boolean;
  readonly certificates: readonly CertificateFile[];
  /** A command of an earlier run is still changing the host, or shutting it down. */
  readonly busy: boolean;
  /** What a run that was killed was changing. */
  readonly interrupted: ChangeSubject | undefined;
}

/** `earlier` facts of the same host spare it the work of telling its programs' versions again. */
export async function gatherFacts(host: Host, probes: readonly Probe[], earlier?: Facts): Promise<Facts> {
  const known = earlier?.versions.kubeadm === undefined ? undefined : earlier;
  const asked = Date.now();
  const output = await run(host, factsCommand(probes, known?.programFiles ?? "none"));
  const facts = parseFacts(output, probes, { asked, answered: Date.now() }, host.label);
  return known && known.programFiles === facts.programFiles ? { ...facts, versions: known.versions } : facts;
}

export async function identify(host: Host): Promise<Identification> {
  return identificationIn(sectionsOf(await run(host, identificationCommand), host.label));
}

interface Output {
  readonly section: (name: string) => string;
  readonly record: <T extends object>(name: Section, path: string, newest?: number) => T | undefined;
}

function sectionsOf(output: string, label: string): Output {
  const sections = new Map([...output.matchAll(/\0(\w+)\0([^\0]*)/g)].map(([, name, body]) => [name, body]));
  const section = (name: string): string => sections.get(name)?.trim() ?? "";
  return {
    section,
    record: (name, path, newest) =>
      sections.get(name) ? decodeRecord(section(name), `${path} on ${label}`, newest) : undefined,
  };
}

const identificationIn = ({ section, record }: Output): Identification => ({
  machineId: section("machineId"),
  identity: record("identity", nodePaths.identity),
  record: record("record", nodePaths.record),
});

const goNames: Readonly<Record<string, string>> = { x86_64: "amd64", aarch64: "arm64" };

export function parseFacts(
  output: string,
  probes: readonly Probe[],
  { asked, answered }: { asked: number; answered: number },
  label: string,
): Facts {
  const { section, record } = sectionsOf(output, label);
  const text: (name: Section) => string = section;
  const list = (name: Section): string[] => lines(text(name));

  const [seconds = 0, nanoseconds = 0] = text("time").split(" ").map(Number);
  const [time, kubernetesFiles] = [seconds * 1000 + Math.floor(nanoseconds / 1e6), list("kubernetesFiles")];
  const pems = pemsIn(text("certificates"));
  const [trusted, kubeadms] = [pems.get(nodePaths.ca) ?? [], pems.get(kubeadmPaths.ca) ?? []];
  const core: CoreFacts = {
    hostName: text("hostName"),
    kernel: text("kernel"),
    architecture: goNames[text("architecture")] ?? text("architecture"),
    ...identificationIn({ section, record }),
    time,
    clockOffset: time - Math.min(Math.max(time, asked), answered),
    cpus: Number(text("cpus")),
    memoryMiB: Math.floor(Number(/MemTotal:\s*(\d+)/.exec(text("memory"))?.[1]) / 1024),
    systemd: text("systemd") !== "",
    localHost: text("container") === "keeladm",
    ...parseNetworks(text("addresses"), { 4: text("defaultRoutes4"), 6: text("defaultRoutes6") }, list("advertised")),
    listeningPorts: list("listening").map((line) => Number(/:(\d+)\s/.exec(line.replace(/\[.*?\]/g, ""))?.[1])),
    missingPrograms: watchedPrograms.filter((name) => !list("programs").includes(name)),
    versions: Object.fromEntries(pairsIn(text("versions"), /^(\w+) .*?[v ](\d+\.\d+\.\d+)/gm)),
    programFiles: text("programFiles"),
    images: record("images", packagedImagesPath),
    activeUnits: watchedUnits.filter((_, index) => /^(active|reloading)$/.test(list("units")[index] ?? "")),
    founding: record("founding", nodePaths.founding, foundingVersion),
    kubernetesFiles,
    manifests: list("manifests").map((name) => basename(name, ".yaml")),
    runsResolved: text("runsResolved") !== "",
    driftedFiles: parseDriftedFiles(text("driftedFiles")),
    hasKubeletConfig: text("kubeletConfig") !== "",
    joinPending: text("joinPending") !== "",
    fenced: text("fenced") !== "",
    announcedGeneration: noticeIn(text("generation"))?.generation ?? 0,
    hasKubeletKubeconfig: kubernetesFiles.includes(kubeadmPaths.kubeletKubeconfig),
    trusted,
    otherAuthority: trusted.length > 0 && kubeadms.length > 0 && !kubeadms.some((pem) => trusted.includes(pem)),
    hasAdminConfig: kubernetesFiles.includes(kubeadmPaths.adminConfig),
    hasEtcdData: text("etcdData") !== "",
    certificates: parseCertificates(text("certificates")),
    busy: text("busy") !== "",
    interrupted: (text("interrupted") || undefined) as ChangeSubject | undefined,
  };
  return Object.assign(core, ...probes.map(({ parse }) => parse(section, label))) as Facts;
}

export function holdsKubernetes(facts: Facts): boolean {
  return facts.hasKubeletKubeconfig || facts.hasEtcdData || facts.manifests.length > 0 || facts.certificates.length > 0;
}
