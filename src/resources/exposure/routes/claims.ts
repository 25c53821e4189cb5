import { RefusedError } from "../../../errors.ts";
import type { CheckedExposure } from "./check.ts";
import { intersection } from "./hosts.ts";
import { describe, type RoutingObject } from "./kinds.ts";
import { belongsTo } from "./ownership.ts";

/** A name, or a wildcard, that an object serves on the port in question. */
export interface Claim {
  readonly holder: RoutingObject;
  readonly host: string;
}

/** A gateway takes both routes without complaint, and one then gets the other's clients. */
export function refuseHeldHosts(claims: readonly Claim[], exposure: CheckedExposure): void {
  for (const { holder, host: held } of claims) {
    // A route for every name is the gateway's default, and holds none of them.
    if (held === "*" || belongsTo(holder, exposure)) continue;
    const host = exposure.hosts.find((wanted) => intersection(wanted, held) !== undefined);
    if (host === undefined) continue;
    const overlap = host === held ? "" : `, which overlaps ${host}`;
    throw new RefusedError(`${describe(holder)} already holds ${held} on that port${overlap}`, {
      hint: "Choose another host, or take it out of that object first.",
    });
  }
}
