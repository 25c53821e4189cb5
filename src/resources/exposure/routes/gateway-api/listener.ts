import { UsageError } from "../../../../errors.ts";
import type { CheckedGatewayApi } from "../check.ts";
import { covers } from "../hosts.ts";
import { describe, kinds, nameOf, ofKind, type RoutingObject } from "../kinds.ts";

export interface Listener {
  readonly name: string;
  readonly port: number;
  readonly protocol: string;
  readonly hostname?: string;
  readonly tls?: { readonly mode?: string };
}

export interface Gateway extends RoutingObject {
  readonly spec?: { readonly gatewayClassName: string; readonly listeners: readonly Listener[] };
  readonly status?: { readonly addresses?: readonly { readonly value: string }[] };
}

export interface Attachment {
  readonly gateway: Gateway;
  readonly listener: Listener;
}

/** The listener that was named, or else the only one that can carry the hosts with their TLS unbroken. */
export function findAttachment(objects: readonly RoutingObject[], exposure: CheckedGatewayApi): Attachment {
  const { namespace, name, sectionName } = exposure.gateway;
  const gateway = ofKind<Gateway>(objects, kinds.gateway).find((found) => nameOf(found) === `${namespace}/${name}`);
  if (!gateway) throw new UsageError(`there is no Gateway ${namespace}/${name}`);

  const listeners = gateway.spec?.listeners ?? [];
  const fitting = listeners.filter((listener) => unfitness(listener, exposure.hosts) === undefined);
  const isMeant = (listener: Listener): boolean => sectionName === undefined || listener.name === sectionName;
  const [listener, second] = fitting.filter(isMeant);
  if (listener && !second) return { gateway, listener };

  const hint =
    fitting.length > 0
      ? `Name the gateway as ${fitting.map((fit) => `${namespace}/${name}/${fit.name}`).join(" or ")}.`
      : "It needs a listener with protocol TLS, tls.mode Passthrough, and no hostname or one that covers the hosts.";
  if (second) throw new UsageError(`${describe(gateway)} has more than one listener that fits`, { hint });
  const reasons = listeners.filter(isMeant).map((unfit) => `${unfit.name} ${unfitness(unfit, exposure.hosts)}`);
  const complaint = reasons.length > 0 ? `that fits: ${reasons.join("; ")}` : (sectionName ?? "at all");
  throw new UsageError(`${describe(gateway)} has no listener ${complaint}`, { hint });
}

function unfitness({ protocol, tls, hostname = "*" }: Listener, hosts: readonly string[]): string | undefined {
  if (protocol !== "TLS" || tls?.mode !== "Passthrough") return "does not pass TLS through";
  // A controller accepts a route of which one host matches, and drops the others in silence.
  const outside = hosts.find((host) => !covers(hostname, host));
  return outside && `takes ${hostname}, and not ${outside}`;
}
