import { randomBytes } from "node:crypto";
import { caCertHash, expiryOf } from "../clients/kube/certificates.ts";
import { apiServerName, type KubeClient } from "../clients/kube/client.ts";
import { renderKubeconfig } from "../clients/kube/kubeconfig.ts";
import type { RunOptions } from "../engine/events.ts";
import type { Session } from "../engine/session.ts";
import { KeeladmError, UsageError } from "../errors.ts";
import { whoIsRunning } from "../home.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { joinHostPort } from "../spec/addresses.ts";
import type { Cluster, Endpoint } from "../spec/cluster.ts";
import type { KnownNode } from "../state/cluster-state.ts";
import {
  grantsOf,
  hasExpired,
  identityOf,
  readKubeconfigs,
  withdrawKubeconfig,
  type IssuedKubeconfig,
} from "../state/kubeconfigs.ts";
import { inSession, reachControlPlane } from "./session.ts";

export interface KubeconfigOptions extends RunOptions {
  /** The kubeconfig acts as this user, who may do only what RBAC allows. Without it, it is an administrator's. */
  readonly user?: string | undefined;
  readonly groups?: readonly string[] | undefined;
  /** How long it lasts. The default is a year for an administrator, and a day for a user. */
  readonly ttlSeconds?: number | undefined;
  /** Dialled in place of the cluster's own endpoint, such as the address of `keeladm proxy`. */
  readonly server?: Endpoint | undefined;
}

const daySeconds = 24 * 3600;

/** The text of a kubeconfig, with a key and an identity of its own. Its entries are named `keeladm-NAME`. */
export async function kubeconfig(cluster: Cluster, options: KubeconfigOptions = {}): Promise<string> {
  const { user, groups = [], ttlSeconds: seconds = user === undefined ? 365 * daySeconds : daySeconds } = options;
  if (user === undefined && groups.length > 0) throw new UsageError("a group needs a user");
  if ([user, ...groups].includes("")) throw new UsageError("a user or a group cannot be empty");
  if (user?.startsWith("system:serviceaccount:"))
    throw new UsageError(`${user} is a service account`, { hint: "`kubectl create token` gives it a token." });
  return inSession(cluster, options, async (session) => {
    const { state, node, now, api, issueCertificate } = await reachControlPlane(session);
    const id = randomBytes(4).toString("hex");
    const identity = identityOf(id);
    const { ca, ...certificate } = await issueCertificate({
      user: identity,
      groups: [],
      seconds,
    });
    const record = {
      id,
      identity,
      user: user ?? null,
      groups,
      issuedTo: whoIsRunning(),
      issued: new Date(now).toISOString(),
      expires: new Date(expiryOf(certificate.cert)).toISOString(),
      authority: caCertHash(ca),
    };
    await grant(api, record, node);

    const endpoint = options.server ??
      state.cluster.api.endpoint ?? { host: node ? await dialledAt(session, node) : "", port: ports.api };
    const name = `keeladm-${cluster.name}${user === undefined ? "" : `-user-${user}`}`;
    return renderKubeconfig({
      name,
      userName: name,
      server: `https://${joinHostPort(endpoint.host, endpoint.port)}`,
      tlsServerName: serverNameFor(state.cluster, node, endpoint.host),
      ca,
      user: certificate,
      actsAs: user === undefined ? undefined : { user, groups },
    });
  });
}

async function grant(api: KubeClient, record: IssuedKubeconfig, node: KnownNode | undefined): Promise<void> {
  try {
    const expired = (await readKubeconfigs(api)).filter((each) => hasExpired(each, Date.parse(record.issued)));
    for (const each of expired) await withdrawKubeconfig(api, each);
    for (const manifest of grantsOf(record)) await api.apply(manifest);
  } catch (cause) {
    if (!(cause instanceof KeeladmError)) throw cause;
    throw new KeeladmError(`cannot give a kubeconfig its rights: ${cause.message}`, {
      cause,
      hint:
        node &&
        `Each control plane has ${kubeadmPaths.adminConfig}, for use on that host until \`keeladm apply\` has repaired the API.`,
    });
  }
}

/** Only an exposed name gets through a gateway, whatever address that is dialled at. */
function serverNameFor({ api }: Cluster, node: KnownNode | undefined, dialled: string): string | undefined {
  if (api.expose) return api.expose.hosts.includes(dialled) ? undefined : api.expose.serverName;
  return [node?.address, api.endpoint?.host, ...api.extraSANs].includes(dialled) ? undefined : apiServerName;
}

/** What ssh dials is known to be reachable from here, unless it is reached through a jump host. */
async function dialledAt({ connections }: Session, { machine, address = machine.address }: KnownNode): Promise<string> {
  const { hostName, proxied } = await connections.config(machine);
  return machine.ssh.jumpHost || proxied ? address : hostName;
}
