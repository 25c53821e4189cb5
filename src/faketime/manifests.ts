import { sha256 } from "../clients/host/files.ts";
import type { Manifest } from "../clients/kube/objects.ts";
import { rbac } from "../clients/kube/rbac.ts";
import { encodeRecord } from "../stored.ts";
import { restrictedContext } from "./added-containers.ts";
import type { BuiltFile } from "./built-files.ts";
import { certificatesSecret } from "./certificates.ts";
import { appName } from "./names.ts";
import { installedService } from "./registration.ts";
import { startsConfigMap } from "./shared-start.ts";

/** What the user has chosen. It is kept in the cluster, for the next `install` and for the server. */
export interface Choices {
  readonly image?: string | undefined;
  readonly initImage?: string | undefined;
  readonly clusterMode?: boolean | undefined;
}

export interface Installation {
  readonly choices: Choices;
  readonly image: string;
  readonly initImage: string;
  /** Local hosts have Node and no image of it, so there the server borrows its node's. */
  readonly borrowsNode: boolean;
  readonly files: Readonly<Record<BuiltFile, Buffer>>;
}

export const serverPort = 8443;
const replicas = 2;
export const initImageVariable = "KEELADM_INIT_IMAGE";

const labels = { "app.kubernetes.io/name": appName };
const metadata = { name: appName, namespace: appName, labels };
const account = { kind: "ServiceAccount", name: appName, namespace: appName };

export const filesConfigMap: Manifest = { apiVersion: "v1", kind: "ConfigMap", metadata };

const mayKeep = (group: string, resource: string, name: string): object => ({
  apiGroups: [group],
  resources: [resource],
  resourceNames: [name],
  verbs: ["get", "patch"],
});

export const namespaceManifest = (borrowsNode: boolean): Manifest => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: {
    name: appName,
    labels: { ...labels, "pod-security.kubernetes.io/enforce": borrowsNode ? "privileged" : "restricted" },
  },
});

/** The objects that are the same in every installation. */
export const fixedManifests: readonly Manifest[] = [
  { apiVersion: "v1", kind: "ServiceAccount", metadata },
  ...rbac(
    { name: appName, labels },
    [
      { apiGroups: [""], resources: ["namespaces"], verbs: ["get"] },
      mayKeep("admissionregistration.k8s.io", "mutatingwebhookconfigurations", appName),
    ],
    [account],
  ),
  ...rbac(
    metadata,
    [
      mayKeep("", "secrets", certificatesSecret.metadata.name),
      mayKeep("", "configmaps", startsConfigMap(appName).metadata.name),
    ],
    [account],
  ),
  certificatesSecret,
  startsConfigMap(appName),
  {
    apiVersion: "v1",
    kind: "Service",
    metadata,
    spec: { selector: labels, ports: [{ name: "https", port: installedService.port, targetPort: serverPort }] },
  },
];

const borrowedFolders = { usr: "/usr", lib: "/usr/lib", lib64: "/usr/lib64" };

export function serverManifests({ choices, image, initImage, borrowsNode, files }: Installation): Manifest[] {
  const binaryData = Object.fromEntries(Object.entries(files).map(([name, bytes]) => [name, bytes.toString("base64")]));
  const borrowed = borrowsNode ? Object.entries(borrowedFolders) : [];
  const probe = (path: string): object => ({ httpGet: { scheme: "HTTPS", port: serverPort, path }, timeoutSeconds: 5 });
  const container = {
    name: "webhook",
    image,
    imagePullPolicy: "IfNotPresent",
    command: [borrowsNode ? "/usr/bin/node" : "node", "/keeladm/webhook.mjs"],
    env: [
      { name: initImageVariable, value: initImage },
      { name: "CLUSTER_MODE", value: `${choices.clusterMode ?? false}` },
    ],
    ports: [{ name: "https", containerPort: serverPort }],
    startupProbe: { ...probe("/healthz"), periodSeconds: 1, failureThreshold: 120 },
    readinessProbe: { ...probe("/readyz"), periodSeconds: 2 },
    livenessProbe: probe("/healthz"),
    resources: { requests: { cpu: "20m", memory: "96Mi" }, limits: { memory: "384Mi" } },
    securityContext: restrictedContext(),
    volumeMounts: ["keeladm", ...borrowed.map(([name]) => name)].map((name) => ({
      name,
      mountPath: `/${name}`,
      readOnly: true,
    })),
  };
  const template = {
    // A new build rolls the pods.
    metadata: {
      labels,
      annotations: { "keeladm/files": sha256(JSON.stringify(binaryData)) },
    },
    spec: {
      serviceAccountName: appName,
      nodeSelector: { "kubernetes.io/os": "linux" },
      tolerations: [{ key: "node-role.kubernetes.io/control-plane", operator: "Exists", effect: "NoSchedule" }],
      topologySpreadConstraints: [
        {
          maxSkew: 1,
          topologyKey: "kubernetes.io/hostname",
          whenUnsatisfiable: "ScheduleAnyway",
          labelSelector: { matchLabels: labels },
        },
      ],
      containers: [container],
      volumes: [
        { name: "keeladm", configMap: { name: appName } },
        ...borrowed.map(([name, path]) => ({ name, hostPath: { path, type: "Directory" } })),
      ],
    },
  };
  return [
    { ...filesConfigMap, data: { "choices.json": encodeRecord(choices) }, binaryData },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: { replicas, selector: { matchLabels: labels }, template },
    },
  ];
}
