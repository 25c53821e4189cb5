// What one API server knows of requests to APIs that a later version removes.
import { posix } from "node:path";
import { readTextFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { dialFrom } from "../../clients/host/tunnel.ts";
import { using, type Dial } from "../../clients/http.ts";
import { apiConnection, type Credentials } from "../../clients/kube/client.ts";
import { credentialsIn } from "../../clients/kube/kubeconfig.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { configuredValue } from "../../kubeadm/control-plane-files.ts";
import { kubeadmPaths, ports } from "../../kubeadm/paths.ts";
import { pairsIn } from "../../node/probes.ts";
import type { Volume } from "../../spec/cluster.ts";
import printRequestsScript from "./print-deprecated-requests.sh";

export interface DeprecatedRequest {
  /** As `flowcontrol.apiserver.k8s.io/v1beta3 flowschemas`. */
  readonly api: string;
  /** As `1.32`. */
  readonly removedIn: string;
  /** Only the audit log tells. */
  readonly client?: { readonly user: string; readonly program: string; readonly lastSeen: string };
}

const apiOf = (group = "", version = "", resource = ""): string => `${group ? `${group}/` : ""}${version} ${resource}`;

/** The gauge is set at an API's first request, and lasts until the API server restarts. */
export function requestsInMetrics(metrics: string): DeprecatedRequest[] {
  return [...metrics.matchAll(/^apiserver_requested_deprecated_apis\{(.*)\} 1$/gm)].flatMap(([, text = ""]) => {
    const {
      group,
      version,
      resource,
      removed_release: removedIn,
    } = Object.fromEntries(pairsIn(text, /(\w+)="([^"]*)"/g));
    return removedIn ? [{ api: apiOf(group, version, resource), removedIn }] : [];
  });
}

/** Past the balancer, since each API server counts only its own requests. */
export async function readMetrics(host: Host): Promise<DeprecatedRequest[]> {
  const credentials = credentialsIn(
    await readTextFile(host, kubeadmPaths.adminConfig),
    `${kubeadmPaths.adminConfig} on ${host.label}`,
  );
  return metricsThrough(() => dialFrom(host, "127.0.0.1", ports.api), credentials);
}

export async function metricsThrough(dial: Dial, credentials: Credentials): Promise<DeprecatedRequest[]> {
  const connection = apiConnection(dial, credentials);
  return requestsInMetrics(await using(connection, (http) => http.text({ path: "/metrics", seconds: 60 })));
}

/** Where the API server's log lies on the host, if it writes one there. */
export function auditLogOf(configuration: ClusterConfiguration): string | undefined {
  const path = configuredValue(configuration, "kube-apiserver", "audit-log-path");
  if (!path?.startsWith("/")) return undefined;
  const { extraVolumes = [] } = (configuration.apiServer ?? {}) as { extraVolumes?: readonly Volume[] };
  const volume = extraVolumes
    .filter(({ mountPath }) => !posix.relative(mountPath, path).startsWith(".."))
    .sort((a, b) => b.mountPath.length - a.mountPath.length)[0];
  return volume && posix.join(volume.hostPath, posix.relative(volume.mountPath, path));
}

/** A client chooses its own user agent, which then reaches a terminal. */
const printable = (text = ""): string => text.slice(0, 120).replace(/\p{C}/gu, " ");

export async function readAuditLog(host: Host, path: string): Promise<DeprecatedRequest[]> {
  return lines(await run(host, script(printRequestsScript, path))).map((line) => {
    const event = JSON.parse(line) as Record<string, string | undefined>;
    return {
      api: printable(apiOf(event.apiGroup, event.apiVersion, event.resource)),
      removedIn: printable(event["k8s.io/removed-release"]),
      client: {
        user: printable(event.username),
        program: printable(event.userAgent?.split(" ")[0]),
        lastSeen: printable(event.stageTimestamp?.replace(/\.\d+/, "")),
      },
    };
  });
}
