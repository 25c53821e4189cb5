// What the cloud controller and the CSI driver are given: an application credential, and the cloud.conf that holds it.
import { randomBytes } from "node:crypto";
import { writtenFlags } from "../../spec/checks/written-flags.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { Cloud, LoginRefusedError, versioned } from "./cloud.ts";
import { interfaceOf, verifiesTls, type CloudSettings } from "./clouds.ts";
import { isCloudError } from "./exchange.ts";
import { floatingNetworkOf, subnetsOf } from "./network.ts";
import type { Resource } from "./resources.ts";
import { toPorts, type Opening } from "./security-groups.ts";
import type { Survey } from "./survey.ts";
import { ownedBy, parts, type Owned } from "./tags.ts";
import { cloudPools, ownerTagFor, type Work } from "./work.ts";

export interface Credential {
  readonly id: string;
  readonly secret: string;
  /** Only this user can see it, or revoke it. */
  readonly userId: string;
}

/** Where both charts mount the Secret. */
const mountPath = "/etc/config";

const credentialsPath = async (cloud: Cloud): Promise<string> =>
  `users/${(await cloud.login()).user.id}/application_credentials`;

/** Keystone lets an ordinary application credential neither make another nor delete one. */
export const mayIssue = async (cloud: Cloud): Promise<boolean> =>
  (await cloud.login()).application_credential?.restricted !== true;

/** Those of this user for this project. A restore that is rehearsed in another has the cluster's name and UID too. */
export async function listCredentials(cloud: Cloud, cluster: string): Promise<Owned[]> {
  const project = await cloud.projectId();
  const all = await cloud
    .list<Resource & { project_id: string }>("identity", await credentialsPath(cloud))
    .catch((error: unknown) => {
      // Some clouds have turned them off.
      if (isCloudError(error, 403) || isCloudError(error, 404)) return [];
      throw error;
    });
  return ownedBy(
    cluster,
    all.filter(({ project_id }) => project_id === project),
  );
}

export async function issueCredential(work: Work): Promise<Credential> {
  const { cloud, cluster } = work;
  const { user, roles = [] } = await cloud.login();
  // By default it would have all of the user's roles.
  const lesser = roles.filter(({ name }) => name.toLowerCase() !== "admin").map(({ id }) => ({ id }));
  const application_credential = {
    name: `keeladm-${cluster.name}-${randomBytes(4).toString("hex")}`,
    description: ownerTagFor(work, parts.services),
    ...(lesser.length > 0 && lesser.length < roles.length && { roles: lesser }),
  };
  const made = await cloud.create<Credential>("identity", await credentialsPath(cloud), { application_credential });
  return { id: made.id, secret: made.secret, userId: user.id };
}

export async function revokeCredentials({ cloud, cluster }: Work, kept?: string): Promise<void> {
  for (const { id } of await listCredentials(cloud, cluster.name))
    if (id !== kept) await cloud.delete("identity", `${await credentialsPath(cloud)}/${id}`);
}

/** Whether it signs in to this project. That needs no right to see it, so any operator can tell. */
export async function works({ cloud, signal }: Work, { id, secret }: Credential): Promise<boolean> {
  const values = {
    ...cloud.settings.values,
    auth_type: "v3applicationcredential",
    application_credential_id: id,
    application_credential_secret: secret,
  };
  try {
    return (await new Cloud({ ...cloud.settings, values }, signal).projectId()) === (await cloud.projectId());
  } catch (error) {
    if (error instanceof LoginRefusedError) return false;
    throw error;
  }
}

/** The API server takes `FIRST-LAST`, `FIRST+MORE` or one port. */
function nodePortsOf(cluster: Cluster): [first: number, last: number] {
  const flag = writtenFlags(cluster, "apiServer").find(({ name }) => name === "service-node-port-range");
  const range = flag?.values.at(-1) || "30000-32767";
  const [first = 0, second = first] = range.split(/[-+]/).map(Number);
  return [first, range.includes("+") ? first + second : second];
}

/** The cloud controller could do this itself, with a group for each Service, which keeladm would take off the ports again. */
export function servicesOpening(cluster: Cluster, found: Survey): Opening {
  const [first, last] = nodePortsOf(cluster);
  const cidrs = new Set(cloudPools(cluster).flatMap((pool) => subnetsOf(cluster, pool, found).map(({ cidr }) => cidr)));
  const rules = [...cidrs].flatMap((cidr) => ["tcp", "udp"].map((protocol) => toPorts(cidr, protocol, first, last)));
  return { part: parts.services, rules };
}

type Sections = Record<string, Record<string, string | boolean | undefined>>;

function sectionsOf(settings: CloudSettings, cluster: Cluster, found: Survey, credential: Credential): Sections {
  const { values } = settings;
  const [pool, provider] = [cloudPools(cluster)[0], cluster.api.loadBalancer?.octavia?.provider];
  return {
    Global: {
      "auth-url": versioned(values.auth_url ?? "", "identity"),
      "application-credential-id": credential.id,
      "application-credential-secret": credential.secret,
      region: values.region_name,
      "os-endpoint-type": interfaceOf(settings),
      "ca-file": values.cacert && `${mountPath}/ca.crt`,
      "tls-insecure": verifiesTls(settings) ? undefined : true,
    },
    LoadBalancer: cluster.openstack.cloudController
      ? {
          "floating-network-id": floatingNetworkOf(cluster, found, pool)?.id,
          "lb-provider": provider,
          "lb-method": provider === "ovn" ? "SOURCE_IP_PORT" : undefined,
          // Without one, a Service with the policy Local would be sent to nodes that have none of its pods.
          "create-monitor": true,
        }
      : {},
  };
}

/** By their names in the Secret. The format is gcfg's, in which names have no case. */
export function cloudConfigFiles(
  settings: CloudSettings,
  cluster: Cluster,
  found: Survey,
  credential: Credential,
): Record<string, string> {
  const merged = new Map<string, Map<string, string>>();
  for (const [section, entries] of [
    sectionsOf(settings, cluster, found, credential),
    cluster.openstack.cloudConfig,
  ].flatMap((sections) => Object.entries(sections))) {
    const own = merged.get(section.toLowerCase()) ?? new Map<string, string>();
    for (const [key, value] of Object.entries(entries))
      if (value !== undefined) merged.set(section.toLowerCase(), own.set(key.toLowerCase(), String(value)));
  }
  const lines = [...merged].flatMap(([section, entries]) => [
    `[${section}]`,
    ...[...entries].map(([key, value]) => `${key} = "${value.replace(/["\\]/g, "\\$&")}"`),
  ]);
  const { cacert } = settings.values;
  return { "cloud.conf": `${lines.join("\n")}\n`, ...(cacert && { "ca.crt": cacert }) };
}
