import { readTextFile } from "../clients/host/files.ts";
import { apiServerName } from "../clients/kube/client.ts";
import { credentialsIn, renderKubeconfig } from "../clients/kube/kubeconfig.ts";
import type { RunOptions } from "../engine/events.ts";
import type { Session } from "../engine/session.ts";
import { UsageError } from "../errors.ts";
import { kubeadmPaths, ports } from "../kubeadm/paths.ts";
import { issueCertificate } from "../node/client-certificate.ts";
import { joinHostPort } from "../spec/addresses.ts";
import type { Cluster, Endpoint } from "../spec/cluster.ts";
import type { KnownNode } from "../state/cluster-state.ts";
import { healthyControlPlane, inSession, observeOwnHosts } from "./session.ts";

export interface KubeconfigOptions extends RunOptions {
  /** Issues a certificate for this user, who may do only what RBAC allows. Without it, the certificate is the administrator's. */
  readonly user?: string | undefined;
  readonly groups?: readonly string[] | undefined;
  /** How long the user's certificate lasts. The default is a day. It cannot be revoked. */
  readonly ttlSeconds?: number | undefined;
  /** Dialled in place of the cluster's own endpoint, such as the address of `keeladm proxy`. */
  readonly server?: Endpoint | undefined;
}

const defaultTtlSeconds = 24 * 3600;

/** The text of a kubeconfig, with a key in it. Its entries are named `keeladm-NAME`. */
export async function kubeconfig(cluster: Cluster, options: KubeconfigOptions = {}): Promise<string> {
  const { user, groups = [], ttlSeconds } = options;
  if (user === undefined && (groups.length > 0 || ttlSeconds !== undefined))
    throw new UsageError("a group or a time to live needs a user");
  if ([user, ...groups].includes("")) throw new UsageError("a user or a group cannot be empty");
  return inSession(cluster, options, async (session) => {
    const node = await healthyControlPlane(session, await observeOwnHosts(session));
    const host = await session.host(node);
    const { ca, ...certificate } =
      user === undefined
        ? credentialsIn(await readTextFile(host, kubeadmPaths.adminConfig), kubeadmPaths.adminConfig)
        : await issueCertificate(host, { user, groups, seconds: ttlSeconds ?? defaultTtlSeconds });
    const endpoint = options.server ??
      cluster.api.endpoint ?? { host: await dialledAt(session, node), port: ports.api };
    const name = `keeladm-${cluster.name}${user === undefined ? "" : `-user-${user}`}`;
    const server = `https://${joinHostPort(endpoint.host, endpoint.port)}`;
    return renderKubeconfig({
      name,
      userName: name,
      server,
      tlsServerName: serverNameFor(cluster, node, endpoint.host),
      ca,
      user: certificate,
    });
  });
}

/** Only an exposed name gets through a gateway, whatever address that is dialled at. */
function serverNameFor({ api }: Cluster, node: KnownNode, dialled: string): string | undefined {
  if (api.expose) return api.expose.hosts.includes(dialled) ? undefined : api.expose.serverName;
  return [node.address, api.endpoint?.host, ...api.extraSANs].includes(dialled) ? undefined : apiServerName;
}

/** What ssh dials is known to be reachable from here, unless it is reached through a jump host. */
async function dialledAt({ connections }: Session, { machine, address = machine.address }: KnownNode): Promise<string> {
  const { hostName, proxied } = await connections.config(machine);
  return machine.ssh.jumpHost || proxied ? address : hostName;
}
