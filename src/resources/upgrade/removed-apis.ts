import { asObstacle } from "../../clients/http.ts";
import { hostingOf } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { KeeladmError } from "../../errors.ts";
import { groupBy } from "../../group-by.ts";
import { ports } from "../../kubeadm/paths.ts";
import { minorOf } from "../../kubeadm/versions.ts";
import { shortList } from "../../short-list.ts";
import { hasJoined, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import type { Hosting } from "../../state/hosted/hosting.ts";
import {
  auditLogOf,
  metricsThrough,
  readAuditLog,
  readMetrics,
  type DeprecatedRequest,
} from "./deprecated-requests.ts";
import { runningVersions } from "./route.ts";

export interface ApiUse {
  readonly requests: readonly DeprecatedRequest[];
  /** In words. */
  readonly unread: readonly string[];
  readonly hasAuditLog: boolean;
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Read only before an upgrade to another minor version. */
    readonly apiUse?: ApiUse;
  }
}

/** The minor versions that the cluster has yet to reach. */
function isAhead(state: ClusterState): (minor: number) => boolean {
  const [[oldest], { finalVersion = state.cluster.kubernetes.version }] = [runningVersions(state), state];
  return (minor) => oldest !== undefined && minor > minorOf(oldest) && minor <= minorOf(finalVersion);
}

async function readUse(nodes: readonly ListedNode[], { hostOf }: ChangeContext): Promise<ApiUse> {
  const unread: string[] = [];
  const logOf = ({ record }: ListedNode): string | undefined => record?.controlPlane && auditLogOf(record.controlPlane);
  const read = async (node: ListedNode): Promise<DeprecatedRequest[]> => {
    const orNothing =
      (what: string) =>
      (error: unknown): DeprecatedRequest[] => {
        if (!(error instanceof KeeladmError)) throw error;
        unread.push(unreadWarning(what, node.name, error.message));
        return [];
      };
    const [host, log] = [await hostOf(node.name), logOf(node)];
    const requests = await readMetrics(host).catch(orNothing("metrics"));
    return log ? [...requests, ...(await readAuditLog(host, log).catch(orNothing("audit log")))] : requests;
  };
  const requests = (await Promise.all(nodes.map(read))).flat();
  return { requests, unread: unread.sort(), hasAuditLog: nodes.some(logOf) };
}

/** A hosted API server's audit log is the hosting cluster's to keep. */
async function readHostedUse({ pods }: Hosting, context: ChangeContext): Promise<ApiUse> {
  const hosting = await hostingOf(context);
  const credentials = await context.controlPlane.issueCertificate({
    user: "keeladm",
    groups: ["system:monitoring"],
    seconds: 600,
  });
  const [requests, unread]: [DeprecatedRequest[], string[]] = [[], []];
  for (const { name } of pods.filter(({ part, notReady }) => part === "api" && !notReady))
    await metricsThrough(() => hosting.dial(name, ports.api), credentials).then(
      (found) => requests.push(...found),
      (error: unknown) => unread.push(unreadWarning("metrics", name, asObstacle(error))),
    );
  return { requests, unread, hasAuditLog: false };
}

const unreadWarning = (what: string, where: string, cause: string): string =>
  `the ${what} of ${where} cannot be read, and may show the use of a removed API: ${cause}`;

function describeClients(requests: readonly DeprecatedRequest[], hasAuditLog: boolean): string {
  const newestFirst = requests
    .flatMap(({ client }) => client ?? [])
    .sort((a, b) => b.lastSeen.localeCompare(a.lastSeen));
  const clients = [...groupBy(newestFirst, ({ user, program }) => `${user}${program && ` with ${program}`}`)];
  const named = clients.map(([name, [last]]) => `${name} (last at ${last?.lastSeen})`);
  if (clients.length > 0) return `it is used by ${shortList(named)}`;
  return hasAuditLog
    ? "it has been asked for, by a client that the audit policy leaves out, such as Kubernetes' own controllers"
    : "it has been asked for; with kubernetes.audit, the plan would say by whom";
}

/** One for each API that goes on the way. */
export function removalWarnings(
  { requests, unread, hasAuditLog }: ApiUse,
  isReached: (minor: number) => boolean,
): string[] {
  const removed = requests.filter(({ removedIn }) => isReached(minorOf(removedIn)));
  const byApi = groupBy(removed, ({ api, removedIn }) => `Kubernetes ${removedIn} removes ${api}`);
  return [
    ...[...byApi].map(([removal, own]) => `${removal}, and ${describeClients(own, hasAuditLog)}`).sort(),
    ...unread,
  ];
}

/** For one run, in which it reads once: before any API server has restarted, and so forgotten what it was asked. */
export function removedApis(): Resource {
  let apiUse: ApiUse | undefined;
  const isUpgrade = (state: ClusterState): boolean =>
    isAhead(state)(minorOf(state.finalVersion ?? state.cluster.kubernetes.version));
  return {
    name: "upgrade",
    async observe(state, context) {
      if (!state.api || !isUpgrade(state)) return {};
      apiUse ??= await (state.hosting
        ? readHostedUse(state.hosting, context)
        : readUse(state.controlPlanes.filter(hasJoined), context));
      return { apiUse };
    },
    diff: (state) => ({ warnings: state.apiUse ? removalWarnings(state.apiUse, isAhead(state)) : [] }),
  };
}
