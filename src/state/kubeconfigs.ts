// A certificate cannot be withdrawn. So that of a kubeconfig has no rights by itself, and gets them from a binding that can.
import type { KubeClient } from "../clients/kube/client.ts";
import { pathOf, type KubeObject, type Manifest } from "../clients/kube/objects.ts";
import { rbac, user } from "../clients/kube/rbac.ts";
import { decodeRecord, encodeRecordOnOneLine } from "../stored.ts";

export interface IssuedKubeconfig {
  readonly id: string;
  /** Its certificate's user, as the audit log shows it. */
  readonly identity: string;
  /** Whom it acts as. `null` for an administrator. */
  readonly user: string | null;
  readonly groups: readonly string[];
  /** The login and the machine that asked for it, by their own word. */
  readonly issuedTo: string;
  /** Both in ISO 8601. */
  readonly issued: string;
  readonly expires: string;
  /** The hash of the CA that has signed it. */
  readonly authority: string;
}

const recordKey = "keeladm/kubeconfig";
const bindingsPath = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

export const identityOf = (id: string): string => `keeladm:kubeconfig:${id}`;

/** The role comes first, and then its binding. */
export function grantsOf(record: IssuedKubeconfig): Manifest[] {
  const { identity: name, groups } = record;
  const metadata = {
    name,
    labels: { [recordKey]: record.id },
    annotations: { [recordKey]: encodeRecordOnOneLine(record) },
  };
  if (record.user === null) return rbac(metadata, "cluster-admin", [user(name)]);
  // A rule with no names would match every name.
  const rules = Object.entries({ users: [record.user], groups })
    .filter(([, names]) => names.length > 0)
    .map(([resource, resourceNames]) => ({
      apiGroups: [""],
      verbs: ["impersonate"],
      resources: [resource],
      resourceNames,
    }));
  return rbac(metadata, rules, [user(name)]);
}

/** The oldest first. Some may have expired. */
export async function readKubeconfigs(api: KubeClient): Promise<IssuedKubeconfig[]> {
  const read = ({ metadata: { name, annotations } }: KubeObject): IssuedKubeconfig =>
    decodeRecord(annotations?.[recordKey] ?? "", `the ClusterRoleBinding ${name}`);
  const { items } = await api.list(bindingsPath, read, { labelSelector: recordKey });
  return items.sort((a, b) => a.issued.localeCompare(b.issued));
}

/** The binding goes last, since it is the record. */
export async function withdrawKubeconfig(api: KubeClient, record: IssuedKubeconfig): Promise<void> {
  for (const manifest of grantsOf(record)) await api.delete(pathOf(manifest));
}

export const hasExpired = ({ expires }: IssuedKubeconfig, now: number): boolean => Date.parse(expires) < now;

export const describeKubeconfig = ({ id, user: name, issuedTo }: IssuedKubeconfig): string =>
  `the kubeconfig ${id} of ${name === null ? issuedTo : `${name} (issued to ${issuedTo})`}`;
