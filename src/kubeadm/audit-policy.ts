const reads = ["get", "list", "watch"];
const [coordination, rbac] = ["coordination.k8s.io", "rbac.authorization.k8s.io"];

/** The first rule that matches decides. No rule logs the body of a Secret, a ConfigMap, a token or a workload. */
export const defaultAuditPolicy = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  omitManagedFields: true,
  rules: [
    { level: "Metadata", resources: [{ group: "", resources: ["secrets", "serviceaccounts/token"] }] },
    // What the cluster does many times a second would push all else out of the log within days.
    { level: "None", nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", "/version", "/api*", "/openapi*"] },
    {
      level: "None",
      userGroups: ["system:nodes", "system:serviceaccounts"],
      resources: [
        { group: coordination, resources: ["leases"] },
        { group: "", resources: ["events"] },
        { group: "events.k8s.io", resources: ["events"] },
      ],
      verbs: [...reads, "create", "update", "patch"],
    },
    { level: "None", users: ["system:apiserver"] },
    ...[
      { users: ["system:kube-controller-manager", "system:kube-scheduler"], verbs: reads },
      { userGroups: ["system:nodes", "system:serviceaccounts:kube-system"], verbs: reads },
      {
        namespaces: ["kube-system"],
        resources: [{ group: coordination, resources: ["leases"] }],
        verbs: ["get", "update"],
      },
    ].map((rule) => ({ level: "None", ...rule })),
    { level: "Request", resources: [{ group: rbac }], verbs: ["create", "update", "patch"] },
    { level: "Metadata" },
  ],
} as const;
