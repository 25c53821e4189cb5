// The flags, volumes and files that the safeguards, `oidc` and `podSecurity` give the control planes.
import { createHash } from "node:crypto";
import type { Flags, Volume } from "../spec/cluster.ts";
import type { Hardening, Oidc } from "../spec/hardening.ts";
import { defaultAuditPolicy } from "./audit-policy.ts";
import { versionOf, type ClusterConfiguration } from "./cluster-configuration.ts";
import { dialectOf, toArguments, type Argument } from "./dialect.ts";
import { toYaml } from "./node-configuration.ts";
import { apiServerPaths, encryptionConfigPath, kubeadmPaths } from "./paths.ts";
import { cisFlags, type Safeguards } from "./safeguards.ts";

/** The texts of `audit.policyFile` and `oidc.caFile`. */
export interface IncludedFiles {
  readonly auditPolicy?: string | undefined;
  readonly oidcCa?: string | undefined;
}

export interface ApiServerFile {
  readonly path: string;
  readonly content: string;
}

export interface HardenedConfiguration {
  /** What the control planes should run. */
  readonly configuration: ClusterConfiguration;
  /** What its flags name. */
  readonly apiServerFiles: readonly ApiServerFile[];
}

/** Named by its content, so that an edit is a change of a flag: it shows in the plan, rolls out in turn, and can be undone. */
function fileOf(name: string, content: string): ApiServerFile {
  const digest = createHash("sha256").update(content).digest("hex").slice(0, 8);
  return { path: `${apiServerPaths.settings}/${name.replace(".", `-${digest}.`)}`, content };
}

/** Those in which keeladm's own add-ons need the host's network or files. */
const privilegedNamespaces = [
  "kube-system",
  "kube-flannel",
  "tigera-operator",
  "calico-system",
  "metallb-system",
  "local-path-storage",
];

function admissionConfiguration({ enforce, exempt }: NonNullable<Hardening["podSecurity"]>): string {
  const configuration = {
    apiVersion: "pod-security.admission.config.k8s.io/v1",
    kind: "PodSecurityConfiguration",
    // A Deployment is accepted whatever its pods would be, so its author learns of a breach only by the warning.
    defaults: { enforce, warn: enforce },
    exemptions: { namespaces: [...new Set([...privilegedNamespaces, ...exempt])] },
  };
  return toYaml({
    apiVersion: "apiserver.config.k8s.io/v1",
    kind: "AdmissionConfiguration",
    plugins: [{ name: "PodSecurity", configuration }],
  });
}

const oidcFlags = ({ issuer, clientID, usernameClaim, usernamePrefix, groupsClaim, groupsPrefix }: Oidc): Flags => ({
  "oidc-issuer-url": issuer,
  "oidc-client-id": clientID,
  ...(usernameClaim && { "oidc-username-claim": usernameClaim }),
  // The API server takes an empty prefix for one that was left out.
  ...(usernamePrefix !== undefined && { "oidc-username-prefix": usernamePrefix || "-" }),
  ...(groupsClaim && { "oidc-groups-claim": groupsClaim, "oidc-groups-prefix": groupsPrefix }),
});

const auditFlags: Flags = {
  "audit-log-path": `${apiServerPaths.auditLogs}/audit.log`,
  "audit-log-maxage": "30",
  "audit-log-maxbackup": "10",
  "audit-log-maxsize": "100",
};

const volume = (name: string, path: string, readOnly: boolean): Volume => ({
  name,
  hostPath: path,
  mountPath: path,
  readOnly,
  pathType: "DirectoryOrCreate",
});

interface Section {
  readonly extraArgs?: Flags | readonly Argument[];
  readonly extraVolumes?: readonly Volume[];
}

/** Adds only the flags and mounts that `plain` lacks, so the file's own have the last word. */
export function harden(
  plain: ClusterConfiguration,
  { oidc, podSecurity }: Hardening,
  { encryptSecrets, audit, verifyKubelets, cis }: Safeguards,
  { auditPolicy, oidcCa }: IncludedFiles,
): HardenedConfiguration {
  const dialect = dialectOf(versionOf(plain));
  const extended = (section: unknown, flags: Flags, volumes: readonly Volume[] = []): Section => {
    const { extraArgs = dialect.flags({}), extraVolumes = [], ...rest } = (section ?? {}) as Section;
    const isList = (given: unknown): given is readonly Argument[] => Array.isArray(given);
    const mounts = [
      ...extraVolumes,
      ...volumes.filter(({ mountPath }) => !extraVolumes.some((own) => own.mountPath === mountPath)),
    ];
    return {
      ...rest,
      extraArgs: isList(extraArgs)
        ? [...extraArgs, ...toArguments(flags).filter(({ name }) => !extraArgs.some((own) => own.name === name))]
        : { ...flags, ...extraArgs },
      ...(mounts.length > 0 && { extraVolumes: mounts }),
    };
  };

  const files = Object.entries({
    ...(audit && { "audit-policy-file": fileOf("audit.yaml", auditPolicy ?? toYaml(defaultAuditPolicy)) }),
    ...(oidcCa !== undefined && { "oidc-ca-file": fileOf("oidc-ca.crt", oidcCa) }),
    ...(podSecurity && {
      "admission-control-config-file": fileOf("admission.yaml", admissionConfiguration(podSecurity)),
    }),
  });
  const flags: Flags = {
    ...(encryptSecrets && { "encryption-provider-config": encryptionConfigPath }),
    ...(audit && auditFlags),
    ...(verifyKubelets && { "kubelet-certificate-authority": kubeadmPaths.ca }),
    ...(cis && cisFlags["kube-apiserver"]),
    ...(oidc && oidcFlags(oidc)),
    ...Object.fromEntries(files.map(([flag, { path }]) => [flag, path])),
  };
  const volumes = [
    ...(files.length > 0 ? [volume("keeladm-settings", apiServerPaths.settings, true)] : []),
    ...(audit ? [volume("keeladm-audit", apiServerPaths.auditLogs, false)] : []),
  ];
  const configuration = {
    ...plain,
    apiServer: extended(plain.apiServer, flags, volumes),
    ...(cis && {
      controllerManager: extended(plain.controllerManager, cisFlags["kube-controller-manager"]),
      scheduler: extended(plain.scheduler, cisFlags["kube-scheduler"]),
    }),
  };
  return { configuration, apiServerFiles: files.map(([, file]) => file) };
}
