import { isPlainAddress } from "../../spec/cidr.ts";
import type { Taint } from "../../spec/cluster.ts";
import { controlPlaneRole } from "../../spec/resolve.ts";

// Only the fields that keeladm reads.

export type TextMap = Readonly<Record<string, string>>;

export interface KubeObject {
  readonly metadata: {
    readonly name: string;
    readonly namespace?: string | undefined;
    readonly uid?: string;
    readonly resourceVersion?: string;
    readonly labels?: TextMap;
    readonly annotations?: TextMap;
    readonly creationTimestamp?: string;
    readonly deletionTimestamp?: string;
    /** A kubelet sets a pod's to 0 once it has let go of it. */
    readonly deletionGracePeriodSeconds?: number;
    readonly ownerReferences?: readonly { readonly kind: string; readonly controller?: boolean }[];
  };
}

export interface Manifest extends KubeObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly [field: string]: unknown;
}

export interface ConfigMap extends KubeObject {
  readonly data?: TextMap;
}

interface Condition {
  readonly type: string;
  readonly status: string;
  readonly message?: string;
}

export interface Node extends KubeObject {
  readonly spec: {
    readonly podCIDRs?: readonly string[];
    readonly taints?: readonly Taint[];
    readonly unschedulable?: boolean;
    readonly providerID?: string;
  };
  readonly status: {
    readonly addresses?: readonly { readonly type: string; readonly address: string }[];
    readonly conditions?: readonly Condition[];
    readonly nodeInfo?: {
      readonly kubeletVersion: string;
      readonly bootID?: string;
      readonly containerRuntimeVersion?: string;
    };
  };
}

export interface Pod extends KubeObject {
  readonly spec: {
    readonly nodeName?: string;
    readonly containers: readonly { readonly image: string }[];
    readonly volumes?: readonly { readonly emptyDir?: { readonly medium?: string } }[];
  };
  readonly status: { readonly phase?: string };
}

/** What matters of a Node, which is a small part of its size. */
export interface NodeSummary {
  readonly name: string;
  readonly createdAt?: string | undefined;
  readonly controlPlane: boolean;
  /** The first of `addresses`. */
  readonly address: string | undefined;
  readonly addresses: readonly string[];
  readonly podCIDRs: readonly string[];
  readonly version: string | undefined;
  readonly bootId?: string | undefined;
  /** As `containerd://2.3.4`. */
  readonly runtime?: string | undefined;
  /** `undefined` when it is Ready. */
  readonly notReady: string | undefined;
  readonly unschedulable: boolean;
  readonly providerID?: string | undefined;
  readonly labels: TextMap;
  readonly annotations: TextMap;
  readonly taints: readonly Taint[];
}

export const isBeingDeleted = ({ metadata }: KubeObject): boolean => metadata.deletionTimestamp !== undefined;

export const readyCondition = ({ status }: Node): Condition | undefined =>
  status.conditions?.find(({ type }) => type === "Ready");

export function summariseNode(node: Node): NodeSummary {
  const { metadata, spec, status } = node;
  const ready = readyCondition(node);
  // A node writes these itself, and they end up in other nodes' routes and balancers.
  const addresses = (status.addresses ?? []).flatMap(({ type, address }) =>
    type === "InternalIP" && isPlainAddress(address) ? [address] : [],
  );
  return {
    name: metadata.name,
    createdAt: metadata.creationTimestamp,
    controlPlane: metadata.labels?.[controlPlaneRole] !== undefined,
    address: addresses[0],
    addresses,
    podCIDRs: spec.podCIDRs ?? [],
    version: status.nodeInfo?.kubeletVersion.replace(/^v/, ""),
    bootId: status.nodeInfo?.bootID,
    runtime: status.nodeInfo?.containerRuntimeVersion,
    notReady: ready?.status === "True" ? undefined : (ready?.message ?? "it has not reported yet"),
    unschedulable: spec.unschedulable ?? false,
    providerID: spec.providerID,
    labels: metadata.labels ?? {},
    annotations: metadata.annotations ?? {},
    taints: spec.taints ?? [],
  };
}

export const nodesPath = "/api/v1/nodes";
export const nodePath = (name: string): string => `${nodesPath}/${name}`;
export const signingRequestsPath = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
export const systemPath = (resource: string): string => `/api/v1/namespaces/kube-system/${resource}`;

export const groupPath = (apiVersion: string): string => (apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`);

/** Right for the kinds that keeladm writes. */
export const pluralOf = (kind: string): string =>
  kind === "Endpoints" ? "endpoints" : `${kind.toLowerCase().replace(/cy$/, "cie").replace(/ss$/, "sse")}s`;

export function pathOf({ apiVersion, kind, metadata }: Manifest): string {
  return `${groupPath(apiVersion)}${metadata.namespace ? `/namespaces/${metadata.namespace}` : ""}/${pluralOf(kind)}/${metadata.name}`;
}

/** Enough to find an object again, at whatever version its kind is served by then. */
export interface ObjectName {
  readonly group: string;
  readonly kind: string;
  readonly namespace?: string | undefined;
  readonly name: string;
}

const nameOf = (item: unknown): unknown => (item as { name?: unknown } | null)?.name;

/** The API server adds fields of its own, and a webhook may add named items to a list, such as a container. */
export function holds(live: unknown, wanted: unknown): boolean {
  if (typeof wanted !== "object" || wanted === null || typeof live !== "object" || live === null)
    return live === wanted;
  if (Array.isArray(wanted) && Array.isArray(live)) {
    if (wanted.length > 0 && wanted.every(nameOf))
      return wanted.every((item) => live.some((each) => holds(each, item)));
    if (wanted.length !== live.length) return false;
  }
  return Object.entries(wanted).every(([key, value]) => holds((live as Record<string, unknown>)[key], value));
}
