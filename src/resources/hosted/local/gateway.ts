// Traefik, as the gateway of a cluster on this machine.
import { pluralOf, type Manifest } from "../../../clients/kube/objects.ts";
import { rbac } from "../../../clients/kube/rbac.ts";
import { restrictedContext } from "../../../faketime/added-containers.ts";
import { controlPlaneRole } from "../../../spec/resolve.ts";
import { kinds } from "../../exposure/routes/kinds.ts";

const [name, namespace, group] = ["traefik", "keeladm-gateway", kinds.gateway.group];
const listenerPort = 8443;

/** As `api.expose.gateway` names it, and its port on each control plane. */
export const localGateway = {
  reference: `${namespace}/main`,
  port: 443,
  daemonSet: `/apis/apps/v1/namespaces/${namespace}/daemonsets/${name}`,
} as const;

const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
const listOf = (properties: object): object => ({ type: "array", items: { ...anything, properties } });
const text = (value: string): object => ({ type: "string", default: value });

/** The defaults that a controller counts on. */
const routeFields = {
  parentRefs: listOf({ group: text(group), kind: text("Gateway") }),
  rules: listOf({
    backendRefs: listOf({ group: text(""), kind: text("Service"), weight: { type: "integer", default: 1 } }),
  }),
};

/**
 * Those that Traefik watches, with next to no schema. So they need no download, and the Gateway API's own can be applied
 * over them.
 */
export const gatewayDefinitions: readonly Manifest[] = [
  "GatewayClass",
  "Gateway",
  "TLSRoute",
  "HTTPRoute",
  "GRPCRoute",
  "ReferenceGrant",
  "BackendTLSPolicy",
].map((kind) => {
  const openAPIV3Schema = {
    ...anything,
    properties: { spec: { ...anything, ...(kind.endsWith("Route") && { properties: routeFields }) } },
  };
  const versionOf = (version: string, index: number): object => ({
    name: version,
    served: true,
    storage: index === 0,
    schema: { openAPIV3Schema },
    subresources: { status: {} },
  });
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${pluralOf(kind)}.${group}`,
      annotations: { "api-approved.kubernetes.io": "unapproved, a stand-in" },
    },
    spec: {
      group,
      names: { kind, plural: pluralOf(kind) },
      scope: kind === "GatewayClass" ? "Cluster" : "Namespaced",
      versions: (kind === "ReferenceGrant" ? ["v1beta1", "v1"] : ["v1"]).map(versionOf),
    },
  };
});

export function gatewayObjects(image: string): Manifest[] {
  const [metadata, labels] = [{ name, namespace }, { "app.kubernetes.io/name": name }];
  const follow = ["get", "list", "watch"];
  const rules = [
    { apiGroups: [""], resources: ["namespaces", "services", "secrets", "configmaps"], verbs: follow },
    { apiGroups: ["discovery.k8s.io"], resources: ["endpointslices"], verbs: follow },
    { apiGroups: [group], resources: ["*"], verbs: [...follow, "update"] },
  ];
  const container = {
    name,
    image,
    imagePullPolicy: "IfNotPresent",
    command: [
      name,
      `--entrypoints.tls.address=:${listenerPort}`,
      "--entrypoints.traefik.address=:8080",
      "--ping",
      "--providers.kubernetesgateway",
      "--providers.providersthrottleduration=50ms",
      "--global.checknewversion=false",
      "--global.sendanonymoususage=false",
    ],
    ports: [{ containerPort: listenerPort, hostPort: localGateway.port }],
    readinessProbe: { httpGet: { path: "/ping", port: 8080 }, periodSeconds: 1 },
    resources: { requests: { cpu: "50m", memory: "64Mi" } },
    securityContext: restrictedContext(),
  };
  const spec = {
    serviceAccountName: name,
    nodeSelector: { [controlPlaneRole]: "" },
    tolerations: [{ key: controlPlaneRole, operator: "Exists" }],
    containers: [container],
  };
  const listener = {
    name: "tls",
    port: listenerPort,
    protocol: "TLS",
    tls: { mode: "Passthrough" },
    allowedRoutes: { namespaces: { from: "All" } },
  };
  return [
    // A port of the host is more than `baseline` allows.
    {
      apiVersion: "v1",
      kind: "Namespace",
      metadata: { name: namespace, labels: { "pod-security.kubernetes.io/enforce": "privileged" } },
    },
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    ...rbac({ name: `keeladm:${name}` }, rules, [{ kind: "ServiceAccount", ...metadata }]),
    {
      apiVersion: `${group}/v1`,
      kind: "GatewayClass",
      metadata: { name },
      spec: { controllerName: "traefik.io/gateway-controller" },
    },
    {
      apiVersion: `${group}/v1`,
      kind: "Gateway",
      metadata: { name: "main", namespace },
      spec: { gatewayClassName: name, listeners: [listener] },
    },
    {
      apiVersion: "apps/v1",
      kind: "DaemonSet",
      metadata,
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
  ];
}
