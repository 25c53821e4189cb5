import type { Change, Description } from "../../engine/change.ts";
import { isCordoned } from "../../engine/drains.ts";
import type { HasRun, Resource } from "../../engine/resource.ts";
import type { ClusterState } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import {
  awaitRebooted,
  awaitSelfJoined,
  patchHost,
  patchSelfJoined,
  rebootHost,
  rebootSelfJoined,
  type Return,
} from "./changes.ts";
import { unknownFamily } from "./packages.ts";
import { chosenTargets, selectionDiff, type Selection, type Target } from "./targets.ts";

export interface Maintenance extends Selection {
  /** How long a host may be away. */
  readonly seconds: number;
  /** Why a node is to be rebooted, if it is. */
  readonly cause: (target: Target, state: ClusterState, hasRun: HasRun) => string | undefined;
}

const returnOf = ({ name, listed }: Target, { seconds }: Maintenance): Return => ({
  name,
  isControlPlane: listed !== undefined && isControlPlane(listed),
  seconds,
});

/** A node that a killed run has taken down holds the rest up, just as it would have held that run up. */
export const returningNodes = (maintenance: Maintenance): Resource => ({
  name: "reboot",
  diff(state, hasRun) {
    const changes = chosenTargets(state, maintenance)
      .filter(
        (target) =>
          isCordoned(target.kube) && !target.isBack && !(target.answers && maintenance.cause(target, state, hasRun)),
      )
      .map((target) =>
        (target.listed ? awaitRebooted : awaitSelfJoined)(target, returnOf(target, maintenance), {
          reason: "it was drained for a reboot, and is not back yet",
          waits: true,
          required: true,
        }),
      );
    const planRestOnce = changes.length > 0 ? "every drained node is back" : undefined;
    return { ...selectionDiff(state, maintenance), changes, planRestOnce };
  },
});

const rebootKindFor = ({ listed }: Target): typeof rebootHost => (listed ? rebootHost : rebootSelfJoined);

const describeReboot = ({ disrupts }: Target, reason: string): Description => ({
  reason,
  restarts: ["the host"],
  disrupts,
  drains: true,
  reboots: true,
  once: true,
});

export const reboots = (maintenance: Maintenance): Resource => ({
  name: "reboot",
  diff: (state, hasRun) => ({
    changes: chosenTargets(state, maintenance).flatMap((target) => {
      const [{ listed, bootId = "" }, reason] = [target, maintenance.cause(target, state, hasRun)];
      if (!target.answers || reason === undefined) return [];
      const container = listed?.pool.local?.vm === false ? listed.machine : undefined;
      const reboot = { ...returnOf(target, maintenance), bootId, container };
      return rebootKindFor(target)(target, reboot, describeReboot(target, reason));
    }),
  }),
});

function patchOf(target: Target): Change {
  const { name, listed, disrupts } = target;
  const description = {
    reason: "its packages are upgraded",
    restarts: ["the services of those packages"],
    disrupts,
    once: true,
  };
  if (!listed) return patchSelfJoined(target, name, description);
  return patchHost(target, { family: listed.facts?.os.family, isControlPlane: isControlPlane(listed) }, description);
}

/** It follows `reboots` in a list. So a node is back on its new packages before the next gets them. */
export const patches = (selection: Selection): Resource => ({
  name: "os",
  diff(state) {
    const targets = chosenTargets(state, selection).filter(({ answers }) => answers);
    return {
      changes: targets.map(patchOf),
      problems: targets.flatMap(({ name, listed }) =>
        listed && !listed.facts?.os.family ? { host: name, message: unknownFamily } : [],
      ),
    };
  },
});

/** A host that needed a reboot before is still patched first, or it might need two. */
export const staleOncePatched: Maintenance["cause"] = (target, _, hasRun) =>
  hasRun(patchOf(target)) ? target.staleness : undefined;

/** Shows the reboots that the patches may call for, so that the user is asked once and a drain's obstacles are known. */
export const possibleReboots = (selection: Selection): Resource => ({
  name: "reboot",
  diff: (state, hasRun) => ({
    changes: chosenTargets(state, selection)
      .filter((target) => target.answers && !hasRun(patchOf(target)))
      .map((target) =>
        rebootKindFor(target).expected(
          target,
          describeReboot(target, target.staleness ?? "only if its new packages ask for it"),
        ),
      ),
  }),
});
