import type { KubeObject, Manifest } from "../clients/kube/objects.ts";
import { annotations, appName, everyContainer, optInLabel, systemNamespaces } from "./names.ts";

export interface ServiceAddress {
  readonly name: string;
  readonly namespace: string;
  readonly port: number;
}

export interface Registration extends KubeObject {
  readonly webhooks?: readonly {
    readonly clientConfig: { readonly caBundle?: string; readonly service?: ServiceAddress };
  }[];
}

export const installedService: ServiceAddress = { name: appName, namespace: appName, port: 443 };
export const hostOf = ({ name, namespace }: ServiceAddress): string => `${name}.${namespace}.svc`;

const has = (key: string): string => `(has(object.metadata.annotations) && '${key}' in object.metadata.annotations)`;
const excludesAll = `(${has(annotations.exclude)} && object.metadata.annotations['${annotations.exclude}'].trim() == '${everyContainer}')`;
const notExempt = { name: "not-exempt", expression: `!${has(annotations.mirror)} && !${excludesAll}` };

/** It fails closed, and so the API server itself picks out the pods that ask for fake time: no other depends on it. */
export function registration(service: ServiceAddress, trusted: string): Manifest {
  const common = {
    admissionReviewVersions: ["v1"],
    clientConfig: { service: { ...service, path: "/mutate" }, caBundle: Buffer.from(trusted).toString("base64") },
    rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], scope: "Namespaced" }],
    failurePolicy: "Fail",
    sideEffects: "NoneOnDryRun",
    // Containers that a later webhook adds need the clock too.
    reinvocationPolicy: "IfNeeded",
    timeoutSeconds: 10,
  };
  const spared = [...new Set([...systemNamespaces, service.namespace])];
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: appName },
    webhooks: [
      {
        ...common,
        name: "pods.faketime.keeladm",
        matchConditions: [{ name: "asks-for-a-time", expression: has(annotations.time) }, notExempt],
      },
      {
        ...common,
        name: "namespaces.faketime.keeladm",
        matchConditions: [{ name: "has-no-time-of-its-own", expression: `!${has(annotations.time)}` }, notExempt],
        namespaceSelector: {
          matchExpressions: [
            { key: optInLabel, operator: "Exists" },
            { key: "kubernetes.io/metadata.name", operator: "NotIn", values: spared },
          ],
        },
      },
    ],
  };
}
