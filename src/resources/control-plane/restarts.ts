import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { finishRestart } from "../../node/restart.ts";
import { isMember } from "../../state/cluster-state.ts";

const finish = onHost<readonly string[]>("finish-restart", (host, manifests, { timeout }) =>
  finishRestart(host, manifests, timeout),
);

/** It only starts what a killed run has stopped, and needs no API. */
export const unfinishedRestarts: Resource = {
  name: "control-plane",
  diff({ controlPlanes }) {
    const reason = "a restart of its components was cut short";
    const changes = controlPlanes
      .filter(isMember)
      .flatMap(({ name, facts }) =>
        facts?.interrupted === "restart" ? finish({ name }, facts.manifests, { reason, etcd: "revives" }) : [],
      );
    return { changes, planRestOnce: changes.length > 0 ? "the control planes run again" : undefined };
  },
};
