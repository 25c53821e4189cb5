import type { TextMap } from "../clients/kube/objects.ts";
import { UsageError } from "../errors.ts";
import { isTree } from "../spec/reading/tree.ts";
import * as added from "./added-containers.ts";
import type { PodPrograms } from "./built-files.ts";
import { encodeClock, type Clock } from "./clock.ts";
import { annotations, appName, everyContainer, namespaceSource, variables } from "./names.ts";
import { copyJson } from "./webhook/json-patch.ts";
import type { AdmittedContainer, AdmittedPod, Named } from "./webhook/pod.ts";

export interface Injection {
  readonly clock: Clock;
  readonly source: string;
  readonly initImage: string;
  readonly programs: PodPrograms;
}

// The kubelet rewrites a pod's own fields in a volume as soon as the pod changes. A ConfigMap's wait for its next round.
const clockFile = "keeladm-clock";
const clockMount = { name: clockFile, mountPath: `/${clockFile}`, readOnly: true };
const clockVolume = {
  name: clockFile,
  downwardAPI: { items: [{ path: "clock", fieldRef: { fieldPath: `metadata.annotations['${annotations.clock}']` } }] },
};
const ownPreload = "KEELADM_OWN_LD_PRELOAD";
const architectureLabel = "kubernetes.io/arch";

const listIn = (text: string | undefined): string[] =>
  text === undefined ? [] : text.split(",").flatMap((name) => name.trim() || []);

export const excludedContainers = (notes: TextMap | undefined): string[] => listIn(notes?.[annotations.exclude]);

/** Whether a pod is to keep the real time, whatever it or its namespace asks for. */
export const isExempt = (notes: TextMap | undefined): boolean =>
  notes?.[annotations.mirror] !== undefined || notes?.[annotations.exclude]?.trim() === everyContainer;

/** Gives a pod a clock. Each step looks for its own result first, so a second pass changes nothing. */
export function inject(pod: AdmittedPod, injection: Injection, warn: (text: string) => void): void {
  const { spec } = pod;
  const notes = pod.metadata.annotations ?? {};
  const excluded = excludedContainers(notes);
  const theirs = [...(spec.initContainers ?? []), ...spec.containers].filter(isTheirs);
  const shifted = theirs.filter(({ name }) => !excluded.includes(name));
  for (const name of excluded.filter((name) => !theirs.some((container) => container.name === name)).slice(0, 3))
    warn(`${annotations.exclude} names no container ${JSON.stringify(name.slice(0, 63))}`);
  if (shifted.length === 0) return;

  requireShiftablePlatform(pod);
  const record = encodeClock(injection.clock);
  pod.metadata.annotations = notes;
  notes[annotations.clock] = record;
  notes[annotations.source] = injection.source;

  const isLive = injection.source === namespaceSource;
  const processes = notes[annotations.processes];
  addOnce((spec.volumes ??= []), { name: appName, emptyDir: {} });
  if (isLive) addOnce(spec.volumes, clockVolume);
  for (const container of shifted) {
    addOnce((container.volumeMounts ??= []), added.programsMount);
    if (isLive) addOnce(container.volumeMounts, clockMount);
    addPreload(container);
    setVariable(container, variables.clock, isLive ? `${clockMount.mountPath}/clock` : record);
    if (processes === undefined) continue;
    // The kubelet would expand $(NAME) in a value.
    setVariable(container, variables.processes, listIn(processes).join(",").replaceAll("$", "$$$$"));
    if (container.command?.length && container.command[0] !== added.shiftPath)
      container.command.unshift(added.shiftPath, "run");
  }

  const ours = [added.unpacker(pod, injection.initImage, injection.programs, processes !== undefined)];
  if (processes !== undefined && shifted.some(({ command }) => !command?.length)) {
    shareProcesses(pod, warn);
    ours.push(added.watcher(injection.initImage));
  }
  putFirst(pod, ours);
}

const isTheirs = ({ name }: Named): boolean => name !== added.unpackerName && name !== added.watcherName;

function addOnce(list: Named[], item: Named): void {
  if (!list.some(({ name }) => name === item.name)) list.push(copyJson(item));
}

function setVariable(container: AdmittedContainer, name: string, value: string): void {
  const variable = (container.env ??= []).findLast((candidate) => candidate.name === name);
  if (!variable) container.env.push({ name, value });
  // The API server drops an empty value.
  else if ((variable.value ?? "") !== value) Object.assign(variable, { value, valueFrom: undefined });
}

/** The user's libraries stay first, as a sanitizer insists on. */
function addPreload(container: AdmittedContainer): void {
  const own = container.env?.findLast(({ name }) => name === "LD_PRELOAD");
  if (own?.value?.split(/[: ]/).includes(added.preloadPath)) return;
  // Its value is known only when the container starts.
  if (own?.valueFrom) own.name = ownPreload;
  const earlier = own?.valueFrom ? `$(${ownPreload})` : own?.value;
  setVariable(container, "LD_PRELOAD", earlier ? `${earlier}:${added.preloadPath}` : added.preloadPath);
}

/** On another kind of node the library would not load, and the program would run on with the real time. */
function requireShiftablePlatform({ spec }: AdmittedPod): void {
  const selector = (spec.nodeSelector ??= {});
  const system = (isTree(spec.os) ? spec.os.name : undefined) ?? selector["kubernetes.io/os"] ?? "linux";
  if ((selector[architectureLabel] ??= "amd64") === "amd64" && system === "linux") return;
  throw new UsageError(
    `clocks can be shifted only on linux/amd64, and this pod asks for another platform; ` +
      `to let it keep the real time, annotate it with ${annotations.exclude}: "${everyContainer}"`,
  );
}

function shareProcesses({ spec }: AdmittedPod, warn: (text: string) => void): void {
  if (spec.hostPID === true)
    throw new UsageError(`with hostPID and ${annotations.processes}, each container must state its command`);
  spec.shareProcessNamespace = true;
  warn("process-name adds a root sidecar with SYS_PTRACE, which Pod Security baseline and restricted refuse");
  warn("state each container's command to do without that sidecar, and to shift Go programs from their very start");
}

/** Another webhook may have put its own in front since the first pass. Ours stay as the API server filled them in. */
function putFirst({ spec }: AdmittedPod, ours: AdmittedContainer[]): void {
  const present = spec.initContainers ?? [];
  const kept = (wanted: AdmittedContainer): AdmittedContainer =>
    present.find(({ name, env }) => name === wanted.name && env?.length === wanted.env?.length) ?? wanted;
  spec.initContainers = [...ours.map(kept), ...present.filter(isTheirs)];
}
