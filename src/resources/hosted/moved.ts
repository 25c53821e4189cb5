// Rule 10: a cluster that has been restored elsewhere leaves a control plane behind, with the same name and UID.
import type { Resource } from "../../engine/resource.ts";
import { hostedResource } from "./hosted-state.ts";
import { replicasOf } from "./objects/wanted.ts";

const hint = "Take the workers' pools out of this file. `keeladm destroy` then removes only the old control plane.";

/** It must neither take its workers back nor reset them. */
export const movedWorkers: Resource = hostedResource("node", ({ hosting, nodes, generation }) => ({
  problems: nodes
    .filter(
      ({ facts, membership }) =>
        hosting.store && membership !== "foreign" && (facts?.announcedGeneration ?? 0) > generation,
    )
    .map(({ name }) => ({
      host: name,
      message: "it now belongs to a cluster that was restored from this one",
      hint,
      unsafe: true,
    })),
}));

/** For `destroy`, which deletes a provider's machines whether or not they answer. A move starts by stopping the pods. */
export const perhapsMovedMachines: Resource = hostedResource("machine", ({ hosting, nodes }) => {
  const isStopped =
    hosting.store && hosting.objects.some((object) => object.kind === "StatefulSet" && replicasOf(object) === 0);
  return {
    problems: nodes
      .filter(({ machine, facts }) => isStopped && machine.provider && machine.state !== "absent" && !facts)
      .map(({ name }) => ({
        host: name,
        message: "it does not answer, and may belong to a cluster that was restored from this stopped one",
        hint: `If none was, start the control plane again first. Otherwise: ${hint}`,
        unsafe: true,
      })),
  };
});
