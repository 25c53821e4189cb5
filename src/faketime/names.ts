/** Of the namespace that `install` makes, and of most things in it. */
export const appName = "keeladm-faketime";

export const annotations = {
  // What users write. The first two are those of CloudNativeGame's fake-time-injector.
  time: "cloudnativegame.io/fake-time",
  processes: "cloudnativegame.io/process-name",
  exclude: "keeladm/fake-time-exclude",
  /** The clock's record, on a pod or a namespace. */
  clock: "keeladm/clock",
  /** On a pod: the value that its clock was made from, or `namespaceSource`. */
  source: "keeladm/clock-source",
  /** The kubelet's copy of a static pod, which does not run from this spec. */
  mirror: "kubernetes.io/config.mirror",
} as const;

export const namespaceSource = "namespace";
export const everyContainer = "*";

/** On a namespace that has a clock, since a webhook can select namespaces only by label. */
export const optInLabel = "keeladm/fake-time";
export const systemNamespaces: readonly string[] = ["kube-system", "kube-public", "kube-node-lease"];

/** native/selection.h reads these. */
export const variables = { clock: "KEELADM_FAKETIME", processes: "KEELADM_FAKETIME_PROCESSES" } as const;

export const namespacesPath = "/api/v1/namespaces";
export const registrationPath = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${appName}`;
export const deploymentPath = `/apis/apps/v1/namespaces/${appName}/deployments/${appName}`;
