import type { RunOptions } from "../engine/events.ts";
import { hostedExpiries } from "../resources/hosted/health.ts";
import { renewalWorkflow } from "../resources/workflows.ts";
import type { Cluster } from "../spec/cluster.ts";
import { silenceAmong } from "../state/cluster-state.ts";
import type { Problem } from "../state/problem.ts";
import type { ApplyResult, ConfirmOptions } from "./results.ts";
import { runWorkflow } from "./run-workflow.ts";
import { inSession, observeOwnHosts } from "./session.ts";
import { daysBetween } from "./status.ts";

export interface CertificateReport {
  readonly certificates: readonly {
    readonly node: string;
    readonly name: string;
    /** In ISO 8601. */
    readonly expires: string;
    /** Below zero once it has expired. */
    readonly daysLeft: number;
  }[];
  readonly unreachable: readonly Problem[];
}

/** Needs no API, so it also works once they have expired. */
export function checkCertificates(cluster: Cluster, options: RunOptions = {}): Promise<CertificateReport> {
  return inSession(cluster, options, async (session) => {
    const state = await observeOwnHosts(session);
    const { listed, hosting } = state;
    const entry = (
      node: string,
      name: string,
      expiresAt: number,
      now = 0,
    ): CertificateReport["certificates"][number] => ({
      node,
      name,
      expires: new Date(expiresAt).toISOString(),
      daysLeft: daysBetween(now, expiresAt),
    });
    const certificates = [
      ...hostedExpiries(state).map(([name, expiresAt]) => entry("(hosted)", name, expiresAt, hosting?.time)),
      ...listed.flatMap(({ name: node, facts }) =>
        (facts?.certificates ?? []).map(({ name, expiresAt }) => entry(node, name, expiresAt, facts?.time)),
      ),
    ];
    return { certificates, unreachable: silenceAmong(listed) };
  });
}

/** Renews each control plane's certificates and restarts what uses them, one control plane at a time. */
export const renewCertificates = (cluster: Cluster, options: ConfirmOptions = {}): Promise<ApplyResult> =>
  runWorkflow(cluster, renewalWorkflow, options);
