import { action, publicAction } from "../cluster/action.ts";
import { healthyControlPlane, lookAtHosts, lookUnderLock } from "../cluster/look.ts";
import { silence } from "../cluster/safety/creation.ts";
import { identityProblems } from "../cluster/safety/identity.ts";
import type { RunOptions } from "../engine/events.ts";
import { withClusterLock } from "../engine/locks.ts";
import { runPlainStage } from "../engine/run-stage.ts";
import { inSession } from "../engine/session.ts";
import type { Cluster } from "../spec/cluster.ts";
import { stopFor, type Problem } from "../state/problem.ts";
import type { ApplyResult } from "./apply.ts";
import { requireConfirmation, type ConfirmOptions } from "./plan.ts";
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
    const { listed } = await lookAtHosts(session);
    const certificates = listed.flatMap(({ name: node, facts }) =>
      (facts?.certificates ?? []).map(({ name, expiresAt }) => ({
        node,
        name,
        expires: new Date(expiresAt).toISOString(),
        daysLeft: daysBetween(facts?.time ?? 0, expiresAt),
      })),
    );
    return { certificates, unreachable: listed.filter(({ state }) => state === "unknown").map(silence) };
  });
}

/** Renews each control plane's certificates and restarts what uses them, one control plane at a time. */
export function renewCertificates(cluster: Cluster, options: ConfirmOptions = {}): Promise<ApplyResult> {
  return inSession(cluster, options, (session) =>
    withClusterLock(session, async (lock) => {
      const situation = await lookUnderLock(session, lock);
      stopFor([
        ...identityProblems(situation),
        ...situation.controlPlanes.filter(({ state }) => state === "unknown").map(silence),
      ]);
      await healthyControlPlane(session, situation);
      lock.requireMajority(situation.nodes);
      const reason = "restarts kube-apiserver, kube-controller-manager, kube-scheduler";
      const renewals = situation.controlPlanes
        .filter(({ state }) => state === "member")
        .map((node) => action("renew-certificates", node, reason, "restart"));
      const actions = renewals.map(publicAction);
      await requireConfirmation(options, { actions });
      for (const renewal of renewals) await runPlainStage([renewal], session, situation);
      return { actions };
    }),
  );
}
