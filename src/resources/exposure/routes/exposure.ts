import type { TextMap } from "../../../clients/kube/objects.ts";

export type Via = "istio" | "gateway-api";

/** The Service of an API server, which must have port 443. */
export interface ExposedService {
  readonly service: string;
  readonly namespace: string;
}

export interface IstioExposure extends ExposedService {
  readonly via: "istio";
  readonly hosts: readonly string[];
  /** Where the ingress gateway's pods run. Default: `istio-ingress`. */
  readonly gatewayNamespace?: string | undefined;
  /** The labels of those pods. Default: `istio: ingressgateway`. */
  readonly gatewayLabels?: TextMap | undefined;
  /** Adds the EnvoyFilter that sends PROXY connections for this address to the Service. */
  readonly proxyClusterIP?: string | undefined;
  /** Of the namespace, which owns that filter. Default: it is looked up. */
  readonly namespaceUID?: string | undefined;
  /** Default: the namespace's name, or `NAMESPACE.SERVICE` if another API server has that. */
  readonly proxyFilterName?: string | undefined;
  /** Adds the gateway's shared PROXY listener, whose port must stay private. */
  readonly proxyListener?: boolean | undefined;
}

export interface GatewayApiExposure extends ExposedService {
  readonly via: "gateway-api";
  readonly hosts: readonly string[];
  /** `NAMESPACE/NAME`, or `NAMESPACE/NAME/LISTENER`. */
  readonly gateway: string;
}

export type Exposure = IstioExposure | GatewayApiExposure;

export interface Withdrawal extends ExposedService {
  /** Default: both ways. */
  readonly via?: Via | undefined;
}

export interface ObjectChange {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly change: "created" | "updated" | "unchanged" | "deleted";
}

export interface ExposeResult {
  readonly objects: readonly ObjectChange[];
}

export interface ExposeEvent {
  readonly type: "note" | "warning";
  readonly text: string;
}

/** What the steps take beside a client. */
export interface Run {
  readonly signal: AbortSignal;
  readonly report: (event: ExposeEvent) => void;
  /** How long a wait may last. */
  readonly seconds: number;
  /** How long the run's reservation outlives it, if it is killed. Default, and at most: 20. */
  readonly reservationSeconds?: number | undefined;
}

export const servicePort = 443;
