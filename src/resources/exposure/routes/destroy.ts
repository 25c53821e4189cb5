import type { KubeClient } from "../../../clients/kube/client.ts";
import { isBeingDeleted } from "../../../clients/kube/objects.ts";
import { waitUntilClear } from "../../../wait.ts";
import { carryOut } from "./carry-out.ts";
import type { ExposeResult, Run, Withdrawal } from "./exposure.ts";
import { describe, nameOf } from "./kinds.ts";
import { belongsTo, ownerFor, ownerOf, sharedOwner } from "./ownership.ts";
import { ownedIn, planDestroy, type Step } from "./plan.ts";
import { outlastReservations } from "./reservation.ts";
import { survey } from "./survey.ts";

/** What `destroy` would do. It only reads. */
export async function stepsToDestroy(client: KubeClient, withdrawal: Withdrawal, run: Run): Promise<Step[]> {
  const found = await survey(client, { via: withdrawal.via, toWrite: false }, run.report);
  const steps = planDestroy(found, withdrawal);
  for (const object of found.objects) {
    if (nameOf(object) !== ownerFor(withdrawal) || steps.some((step) => step.object === object)) continue;
    const why = belongsTo(object, withdrawal) ? `it is not part of ${withdrawal.via}` : "keeladm did not write it";
    run.report({ type: "warning", text: `${describe(object)} stays, since ${why}` });
  }
  return steps;
}

export async function destroy(client: KubeClient, withdrawal: Withdrawal, run: Run): Promise<ExposeResult> {
  await outlastReservations(client, withdrawal, run);
  return carryOut(client, () => stepsToDestroy(client, withdrawal, run));
}

export async function waitUntilGone(client: KubeClient, withdrawal: Withdrawal, run: Run): Promise<void> {
  const obstacle = async (): Promise<string | undefined> => {
    const found = await survey(client, { via: withdrawal.via, toWrite: false }, () => {});
    const closing = found.objects.filter((object) => ownerOf(object) === sharedOwner && isBeingDeleted(object));
    const [left] = [...ownedIn(found, withdrawal), ...(withdrawal.via === "gateway-api" ? [] : closing)];
    if (!left) return undefined;
    const { finalizers = [] } = left.metadata;
    return `${describe(left)} is ${isBeingDeleted(left) ? `held by ${finalizers.join(", ")}` : "still there"}`;
  };
  await waitUntilClear(obstacle, { ...run, what: `the objects of ${ownerFor(withdrawal)} to go`, intervalMs: 1000 });
}
