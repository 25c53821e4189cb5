// NetworkPolicies, pods and namespaces, as far as enforcement needs them.
import type { KubeObject, TextMap } from "../clients/kube/objects.ts";
import { isPlainAddress } from "../spec/cidr.ts";

export const policiesPath = "/apis/networking.k8s.io/v1/networkpolicies";
export const policiesPathIn = (namespace: string): string =>
  `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`;

export interface Selector {
  readonly matchLabels?: TextMap;
  readonly matchExpressions?: readonly {
    readonly key: string;
    readonly operator: "In" | "NotIn" | "Exists" | "DoesNotExist";
    readonly values?: readonly string[];
  }[];
}

export interface IpBlock {
  readonly cidr: string;
  readonly except?: readonly string[];
}

export interface Peer {
  readonly podSelector?: Selector;
  readonly namespaceSelector?: Selector;
  readonly ipBlock?: IpBlock;
}

export interface Port {
  /** The API server fills it in. */
  readonly protocol: string;
  readonly port?: number | string;
  readonly endPort?: number;
}

/** An empty list of either allows all. */
export interface Rule {
  readonly peers: readonly Peer[];
  readonly ports: readonly Port[];
}

export type Direction = "ingress" | "egress";

/** It has the rules of a direction only if it isolates its pods in that one. */
export interface Policy extends Partial<Record<Direction, readonly Rule[]>> {
  readonly namespace: string;
  readonly name: string;
  /** Differs after any change to what it says. */
  readonly revision: string;
  readonly pods: Selector;
}

type ApiRule = Partial<Record<"from" | "to", readonly Peer[]>> & { readonly ports?: readonly Port[] };

export interface NetworkPolicy extends KubeObject {
  readonly metadata: KubeObject["metadata"] & { readonly generation?: number };
  readonly spec: Partial<Record<Direction, readonly ApiRule[]>> & {
    readonly podSelector?: Selector;
    readonly policyTypes: readonly string[];
  };
}

export function summarisePolicy({ metadata, spec }: NetworkPolicy): Policy {
  const rulesOf = (rules: readonly ApiRule[] = []): Rule[] =>
    rules.map(({ from, to, ports = [] }) => ({ peers: from ?? to ?? [], ports }));
  return {
    namespace: metadata.namespace ?? "",
    name: metadata.name,
    revision: `${metadata.uid} ${metadata.generation}`,
    pods: spec.podSelector ?? {},
    ...(spec.policyTypes.includes("Ingress") && { ingress: rulesOf(spec.ingress) }),
    ...(spec.policyTypes.includes("Egress") && { egress: rulesOf(spec.egress) }),
  };
}

interface ContainerPort {
  readonly name?: string;
  readonly containerPort: number;
  readonly protocol: string;
}

interface Container {
  readonly ports?: readonly ContainerPort[];
  readonly restartPolicy?: string;
}

export interface ApiPod extends KubeObject {
  readonly spec: {
    readonly hostNetwork?: boolean;
    readonly containers: readonly Container[];
    readonly initContainers?: readonly Container[];
  };
  readonly status: { readonly phase?: string; readonly podIPs?: readonly { readonly ip: string }[] };
}

export interface Pod {
  /** As the container runtime knows it. */
  readonly uid: string;
  readonly namespace: string;
  readonly labels: TextMap;
  /** Only those that have a name. */
  readonly ports: readonly ContainerPort[];
  readonly addresses: readonly string[];
}

/** No policy selects a pod that has its node's address, or one that has ended and given its own back. */
export function summarisePod({ metadata, spec, status }: ApiPod): Pod | undefined {
  if (spec.hostNetwork || status.phase === "Succeeded" || status.phase === "Failed") return undefined;
  const sidecars = (spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === "Always");
  const isStatic = metadata.ownerReferences?.some(({ kind }) => kind === "Node");
  return {
    uid: (isStatic && metadata.annotations?.["kubernetes.io/config.mirror"]) || (metadata.uid ?? ""),
    namespace: metadata.namespace ?? "",
    labels: metadata.labels ?? {},
    ports: [...spec.containers, ...sidecars].flatMap(({ ports = [] }) => ports.filter(({ name }) => name)),
    addresses: (status.podIPs ?? []).map(({ ip }) => ip).filter(isPlainAddress),
  };
}

export const portsNamed = ({ ports }: Pod, { port, protocol }: Port): number[] =>
  ports.flatMap((each) => (each.name === port && each.protocol === protocol ? each.containerPort : []));

export function matches({ matchLabels = {}, matchExpressions = [] }: Selector, labels: TextMap): boolean {
  for (const key in matchLabels) if (labels[key] !== matchLabels[key]) return false;
  return matchExpressions.every(({ key, operator, values }) => {
    const isPresent = Object.hasOwn(labels, key) && (values?.length ? values.includes(labels[key] ?? "") : true);
    return isPresent === (operator === "In" || operator === "Exists");
  });
}
