// What the pods of a hosted control plane have in common.
import { digestOf } from "../../../clients/host/files.ts";
import type { Manifest } from "../../../clients/kube/objects.ts";
import { defaultNodeImage } from "../../../kubeadm/hosted/images.ts";
import { literal } from "../../../kubeadm/hosted/flags.ts";
import { kubeadmPaths } from "../../../kubeadm/paths.ts";
import { labelsOf, nameIn, objectIn, type Part, type Place } from "../../../state/hosted/place.ts";
import { revisionAnnotation } from "../../../state/hosted/pods.ts";
import { secretKeyOf } from "../../../state/hosted/store.ts";
import { encodeRecordOnOneLine } from "../../../stored.ts";
import type { HostedState } from "../hosted-state.ts";
import { pkiName } from "../pki/derive.ts";
import { programPaths } from "../programs.ts";

export interface SettingsFile {
  readonly path: string;
  readonly content: string | Uint8Array;
}

export interface Container {
  readonly name: string;
  /** The others start once it has. */
  readonly isSidecar?: boolean;
  readonly image: string;
  readonly command: readonly string[];
  readonly requests: { readonly cpu: string; readonly memory: string };
  /** Of the cluster's keys and certificates, by their paths below `pki`. It gets no others. */
  readonly keys?: readonly string[];
  readonly files?: readonly SettingsFile[];
  /** The text of one of keeladm's programs. */
  readonly program?: string;
  /** Of the pod's own volumes, by their names. */
  readonly mounts?: Readonly<Record<string, string>>;
  readonly capabilities?: readonly string[];
  readonly env?: readonly object[];
  /** More fields of a container, such as its probes. */
  readonly fields?: object;
}

export interface PodTemplate {
  readonly metadata: { readonly labels: object; readonly annotations: Readonly<Record<string, string>> };
  readonly spec: object;
}

export interface Pods {
  readonly template: PodTemplate;
  /** The Secrets and ConfigMaps that it mounts. They are named by their content, so a pod that is being replaced keeps its own. */
  readonly mounted: readonly Manifest[];
}

const user = 65_532;

export const withKey = (...names: string[]): string[] => names.flatMap((name) => [`${name}.crt`, `${name}.key`]);

export const podName = { name: "POD_NAME", valueFrom: { fieldRef: { fieldPath: "metadata.name" } } };

/** Of a component's part of the ClusterConfiguration. */
export const extraEnvOf = (section: unknown): object[] =>
  (section as { extraEnvs?: object[] } | undefined)?.extraEnvs ?? [];

export const selectorOf = (place: Place, part: Part): object => ({ matchLabels: labelsOf(place, part) });

/** With no startup probe, a pod is ready a second sooner. So the first minutes are allowed for here. */
export function probes(port: number, scheme: "HTTP" | "HTTPS", live: string, ready: string): object {
  const probe = (path: string): object => ({ httpGet: { port, scheme, path }, timeoutSeconds: 15 });
  return {
    readinessProbe: { ...probe(ready), periodSeconds: 1, failureThreshold: 3 },
    livenessProbe: { ...probe(live), initialDelaySeconds: 180, periodSeconds: 10, failureThreshold: 8 },
  };
}

/** The flags are those of the agent on a host, which keep it small. */
export const nodeContainer = (
  { hosted, configuration }: HostedState,
  program: string,
  settings: object,
  ...args: string[]
): Pick<Container, "image" | "command" | "program" | "env" | "requests"> => ({
  image: hosted.image ?? defaultNodeImage(configuration),
  command: ["node", "--max-semi-space-size=1", "--optimize-for-size", "--no-opt", programPaths.program, ...args],
  program,
  requests: { cpu: "10m", memory: "64Mi" },
  env: [
    podName,
    { name: "MALLOC_ARENA_MAX", value: "1" },
    { name: "KEELADM_SETTINGS", value: literal(encodeRecordOnOneLine(settings)) },
  ],
});

const root = `${kubeadmPaths.root}/`;

interface Volumes extends Pick<Pods, "mounted"> {
  readonly volumes: readonly object[];
  readonly mounts: readonly object[];
}

/** A container's keys and files lie where they would on a host. */
function volumesOf(
  { place, keys: secrets }: HostedState,
  { name, keys = [], files = [], program }: Container,
): Volumes {
  const data = Object.fromEntries(files.map(({ content }, index) => [index, Buffer.from(content).toString("base64")]));
  // A file may hold a weak password, which its digest alone would give away to guessing.
  const settings = nameIn(place, `settings-${digestOf([data, secrets["front-proxy-ca.key"]]).slice(0, 10)}`);
  const code = nameIn(place, `program-${digestOf(program ?? "").slice(0, 10)}`);
  const placed = files.map(({ path }, index) => ({ key: `${index}`, path }));
  const inRoot = placed.flatMap(({ key, path }) =>
    path.startsWith(root) ? { key, path: path.slice(root.length) } : [],
  );
  const elsewhere = placed.filter(({ path }) => !path.startsWith(root));
  const pki = keys.map((key) => ({ key: secretKeyOf(key), path: key.endsWith(".conf") ? key : `pki/${key}` }));
  const sources = [
    { secret: { name: pkiName(place), items: pki } },
    { secret: { name: settings, items: inRoot } },
  ].filter(({ secret }) => secret.items.length > 0);

  const volumes = [
    sources.length > 0 && { name, projected: { sources, defaultMode: 0o440 }, at: [{ mountPath: kubeadmPaths.root }] },
    elsewhere.length > 0 && {
      name: `${name}-files`,
      secret: { secretName: settings, defaultMode: 0o440 },
      at: elsewhere.map(({ key, path }) => ({ mountPath: path, subPath: key })),
    },
    program && { name: "program", configMap: { name: code }, at: [{ mountPath: programPaths.folder }] },
  ].flatMap((volume) => volume || []);
  return {
    volumes: volumes.map(({ at: _at, ...volume }) => volume),
    mounts: volumes.flatMap(({ name: volume, at }) => at.map((mount) => ({ name: volume, readOnly: true, ...mount }))),
    mounted: [
      ...(files.length > 0 ? [objectIn(place, "Secret", settings, { immutable: true, data })] : []),
      ...(program
        ? [objectIn(place, "ConfigMap", code, { immutable: true, data: { "program.mjs": program } }, "program")]
        : []),
    ],
  };
}

export interface PodSettings {
  readonly containers: readonly Container[];
  readonly volumes?: readonly object[];
  /** Those of the cluster's keys that it reads only as it starts. */
  readonly restartsFor?: readonly string[];
  /** It takes a volume, which may tie it to its node for good. */
  readonly mustSpread?: boolean;
  /** More fields of a pod's spec. */
  readonly fields?: object;
}

/** They meet the `restricted` Pod Security Standard, and unless `fields` says otherwise have no token of the hosting cluster. */
export function podsOf(state: HostedState, part: Part, pod: PodSettings): Pods {
  const { containers, volumes = [], restartsFor = [], mustSpread } = pod;
  const own = containers.map((container) => volumesOf(state, container));
  const spread = (topologyKey: string, isRequired = false): object => ({
    topologyKey,
    maxSkew: 1,
    whenUnsatisfiable: isRequired ? "DoNotSchedule" : "ScheduleAnyway",
    nodeTaintsPolicy: "Honor",
    labelSelector: selectorOf(state.place, part),
  });
  const all = containers.map(({ name, image, command, requests, mounts = {}, capabilities, env, fields }, index) => ({
    name,
    image,
    imagePullPolicy: "IfNotPresent",
    command,
    ...(env?.length && { env }),
    resources: { requests },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ["ALL"], ...(capabilities && { add: capabilities }) },
    },
    volumeMounts: [
      ...(own[index]?.mounts ?? []),
      ...Object.entries(mounts).map(([volume, mountPath]) => ({ name: volume, mountPath })),
    ],
    ...fields,
  }));
  const sidecars = all.filter((_, index) => containers[index]?.isSidecar);
  const spec = {
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    nodeSelector: { "kubernetes.io/os": "linux" },
    securityContext: {
      runAsNonRoot: true,
      runAsUser: user,
      runAsGroup: user,
      fsGroup: user,
      fsGroupChangePolicy: "OnRootMismatch",
      seccompProfile: { type: "RuntimeDefault" },
    },
    topologySpreadConstraints: [spread("kubernetes.io/hostname", mustSpread), spread("topology.kubernetes.io/zone")],
    ...(sidecars.length > 0 && {
      initContainers: sidecars.map((sidecar) => ({ ...sidecar, restartPolicy: "Always" })),
    }),
    containers: all.filter((each) => !sidecars.includes(each)),
    volumes: [...own.flatMap((each) => each.volumes), ...volumes],
    ...pod.fields,
  };
  const revision = digestOf([spec, restartsFor.map((name) => state.keys[name])]).slice(0, 16);
  return {
    template: {
      metadata: {
        labels: labelsOf(state.place, part),
        annotations: { [revisionAnnotation]: revision },
      },
      spec,
    },
    mounted: own.flatMap(({ mounted }) => mounted),
  };
}

export const budgetOf = (place: Place, part: Part): Manifest =>
  objectIn(place, "PodDisruptionBudget", nameIn(place, part), {
    // A member of etcd that is not ready may be about to bring the quorum back.
    spec: {
      selector: selectorOf(place, part),
      maxUnavailable: 1,
      ...(part !== "etcd" && { unhealthyPodEvictionPolicy: "AlwaysAllow" }),
    },
  });

export const claimSpecOf = ({ record: { storage } }: HostedState): object => ({
  accessModes: ["ReadWriteOnce"],
  storageClassName: storage.storageClass,
  // As the API server writes it back.
  resources: {
    requests: {
      storage: storage.volumeSizeGiB % 1024 === 0 ? `${storage.volumeSizeGiB / 1024}Ti` : `${storage.volumeSizeGiB}Gi`,
    },
  },
});
