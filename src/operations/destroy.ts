import { withdrawFromEdge } from "../cluster/edge.ts";
import { look, lookUnderLock } from "../cluster/look.ts";
import { silence } from "../cluster/safety/creation.ts";
import { identityProblems } from "../cluster/safety/identity.ts";
import { mayReset, strandedProblems } from "../cluster/safety/inventory.ts";
import type { RunOptions } from "../engine/events.ts";
import { withClusterLock } from "../engine/locks.ts";
import { runSteps } from "../engine/run-stage.ts";
import { inSession, type Session } from "../engine/session.ts";
import { KeeladmError, RefusedError } from "../errors.ts";
import { resetNode } from "../resources/membership/reset.ts";
import type { Cluster } from "../spec/cluster.ts";
import type { KnownNode, Situation } from "../state/cluster-state.ts";
import { isControlPlane } from "../state/observed.ts";
import { ProblemsError, stopFor } from "../state/problem.ts";

export interface DestroyOptions extends RunOptions {
  /** Must be the cluster's name. */
  readonly confirmName: string;
}

export interface DestroyResult {
  /** The nodes that were reset or deleted. */
  readonly nodes: readonly string[];
}

/** Only hosts with this cluster's stamp, whether they are in the file or only in its inventory. */
export function hostsToReset(situation: Situation): KnownNode[] {
  const { listed, departed } = situation;
  return [
    ...listed.filter(({ facts, state }) => facts?.identity && state !== "foreign"),
    ...departed.filter((node) => mayReset(node, situation)),
  ];
}

/** First, since afterwards nothing could tell the edge's objects from those of another cluster with this name. */
async function withdraw(session: Session, { cluster, api, uid }: Situation): Promise<void> {
  const place = api?.exposure ?? cluster.api.expose;
  if (!place) return;
  await withdrawFromEdge(session, place, uid).catch((cause: unknown) => {
    if (!(cause instanceof KeeladmError)) throw cause;
    const text = `cannot withdraw ${place.namespace}/${place.service} from the edge cluster: ${cause.message}`;
    if (!cluster.api.expose) return session.emit({ type: "warning", text });
    throw new KeeladmError(text, {
      cause,
      hint: "To destroy the cluster all the same, take api.expose out of its file.",
    });
  });
}

/** Takes the cluster, with all its data, off its hosts, and deletes the machines that keeladm made. */
export async function destroy(cluster: Cluster, options: DestroyOptions): Promise<DestroyResult> {
  if (options.confirmName !== cluster.name) {
    throw new RefusedError(`destroying ${cluster.name} deletes all its data, and must be confirmed by its name`, {
      hint: `Add --confirm ${cluster.name}`,
    });
  }
  return inSession(cluster, options, (session) =>
    withClusterLock(session, async (lock) => {
      if (session.localHosts) {
        if (cluster.api.expose) await withdraw(session, await look(session));
        const nodes = (await session.localHosts.list()).map(({ name }) => name);
        await session.localHosts.deleteAll();
        return { nodes };
      }
      const situation = await lookUnderLock(session, lock);
      stopFor([...identityProblems(situation), ...strandedProblems(cluster, situation.departed)]);
      // Machines that a killed run left half made cannot be locked, and must still be deleted.
      if (situation.controlPlanes.some(({ machine }) => !machine.provider)) lock.requireMajority(situation.nodes);
      await withdraw(session, situation);
      const hosts = hostsToReset(situation).filter(({ machine }) => !machine.provider);
      // The control planes go last, so that a run which is cut short can still read the inventory.
      for (const group of [hosts.filter((node) => !isControlPlane(node)), hosts.filter(isControlPlane)]) {
        const reason = "the cluster is being destroyed";
        await runSteps(
          session,
          group.map((node) => ({
            action: { kind: "reset-host", node: node.name, reason, impact: "remove" },
            run: async () => resetNode(await session.host(node)),
          })),
        );
      }
      const made = situation.nodes.filter(
        ({ machine }) => machine.provider && (machine.state !== "absent" || machine.providerID),
      );
      await session.machines.deleteAll();
      const silent = situation.nodes.filter(({ machine, failure }) => failure && !machine.provider).map(silence);
      if (silent.length > 0)
        throw new ProblemsError("the cluster is gone, but these hosts could not be reset:", silent);
      return { nodes: [...hosts, ...made].map(({ name }) => name) };
    }),
  );
}
