import { dirname } from "node:path/posix";
import { hasStatus, unlessNotFound } from "../../../clients/http.ts";
import type { KubeClient } from "../../../clients/kube/client.ts";
import { pathOf } from "../../../clients/kube/objects.ts";
import { StaleChangeError } from "../../../engine/change.ts";
import { converge } from "../../../engine/converge.ts";
import { scheduleOf, type Outcome } from "../../../engine/stage.ts";
import { messageOf } from "../../../errors.ts";
import type { ExposeResult } from "./exposure.ts";
import { identityOf } from "./kinds.ts";
import type { Step } from "./plan.ts";

/** Takes the steps of a plan as one change, and plans again if someone else changes one of its objects in between. */
export async function carryOut(
  client: KubeClient,
  plan: () => Promise<Step[]>,
  beforeWrite: () => void = () => {},
): Promise<ExposeResult> {
  const taken = new Map<string, Step>();
  const write = async (steps: readonly Step[]): Promise<void> => {
    // A rehearsal, so that a missing permission or namespace, or a webhook's no, leaves nothing half done.
    for (const step of steps) await take(client, step, { rehearse: true });
    for (const step of steps) {
      if (step.change !== "unchanged") beforeWrite();
      await take(client, step, { rehearse: false });
      const identity = identityOf(step.object);
      if (step.change !== "unchanged" || !taken.has(identity)) taken.set(identity, step);
    }
  };
  await converge(async () => {
    const change = {
      kind: "write-route",
      resource: "exposure",
      reason: "it was asked for",
      once: true,
      input: await plan(),
    };
    const asStale = (error: unknown): Outcome => {
      if (!hasStatus(error, 409)) throw error;
      return { change, error: new StaleChangeError(messageOf(error)) };
    };
    return {
      schedule: scheduleOf(change),
      run: async () => [await write(change.input).then(() => ({ change }), asStale)],
    };
  }, {});
  return resultOf([...taken.values()]);
}

export function resultOf(steps: readonly Step[]): ExposeResult {
  const objects = steps.map(({ change, object: { kind, metadata } }) => ({
    kind,
    namespace: metadata.namespace,
    name: metadata.name,
    change,
  }));
  return { objects };
}

/** Each request fails with 409 unless the object is still the one that was planned for. An apply would not. */
async function take(client: KubeClient, { change, object }: Step, { rehearse }: { rehearse: boolean }): Promise<void> {
  const path = pathOf(object);
  const query = `?fieldManager=keeladm${rehearse ? "&dryRun=All" : ""}`;
  if (change === "created") await client.send({ method: "POST", path: `${dirname(path)}${query}`, body: object });
  if (change === "updated") await client.send({ method: "PUT", path: `${path}${query}`, body: object });
  if (change !== "deleted") return;
  // When a deletion has a body, its query is ignored.
  const body = { preconditions: { uid: object.metadata.uid }, dryRun: rehearse ? ["All"] : [] };
  await client.send({ method: "DELETE", path, body }).catch(unlessNotFound);
}
