// Which certificates a node may have. The signer checks the rest: the organisation, and what the key is for.
import ipaddr from "ipaddr.js";
import type { AgentConfig } from "../../node/records.ts";
import { isDnsName } from "../../spec/addresses.ts";
import { contains, familyOf } from "../../spec/cidr.ts";

export interface AskedFor {
  readonly commonName: string;
  readonly names: readonly { readonly type: string; readonly value: string }[];
}

export interface KnownNode {
  readonly name: string;
  readonly isReady: boolean;
  readonly isControlPlane: boolean;
  /** Names and addresses. A node writes these itself. */
  readonly claims: readonly string[];
}

export interface Surroundings extends NonNullable<AgentConfig["approves"]> {
  readonly nodes: readonly KnownNode[];
  /** The nodes that keeladm has joined. */
  readonly entries: readonly { readonly name: string; readonly address: string }[];
  readonly podCIDRs: readonly string[];
  /** Whether the API server's certificate has this name or address. */
  readonly isApiServer: (nameOrAddress: string) => boolean;
}

export const nodeNameOf = ({ commonName }: AskedFor): string | undefined => /^system:node:(.+)$/.exec(commonName)?.[1];

/** Why a token may not have a client certificate, if it may not. `justGiven` are names whose Nodes may be about to register. */
export function clientRefusal(
  asked: AskedFor,
  { nodes, entries }: Pick<Surroundings, "nodes" | "entries">,
  justGiven: ReadonlySet<string>,
): string | undefined {
  const name = nodeNameOf(asked);
  if (name === undefined || !isDnsName(name)) return "it is not for a node";
  if (entries.some((entry) => entry.name === name)) return `${name} is a node of the cluster file`;
  if (nodes.some((node) => node.name === name))
    return `the node ${name} exists; if its machine is gone, run \`kubectl delete node ${name}\``;
  return justGiven.has(name) ? `another machine has just been given the name ${name}` : undefined;
}

/** Go takes ::ffff:10.0.0.1 for 10.0.0.1, and so must this. */
const canonical = (text: string): string =>
  /^[\d.]+$|:/.test(text) && ipaddr.isValid(text) ? ipaddr.process(text).toString() : text.toLowerCase();

/**
 * Why a kubelet may not have a serving certificate, if it may not. Whatever trusts the cluster's CA would take its holder
 * for each name in it, so a node's word for its own addresses is not enough.
 */
export function servingRefusal(user: string, asked: AskedFor, surroundings: Surroundings): string | undefined {
  const node = surroundings.nodes.find(({ name }) => name === nodeNameOf(asked));
  if (!node || user !== asked.commonName) return "only a node itself may ask for it, once it has registered";
  if (asked.names.length === 0) return "it has no name or address";
  const families = asked.names.flatMap(({ type, value }) => (type === "ip" ? familyOf(canonical(value)) : []));
  if (!surroundings.hasCloudProvider && new Set(families).size < families.length)
    return "a node has one address of each family";
  for (const { type, value } of asked.names) {
    const fault = faultOf(type, canonical(value), node, surroundings);
    if (fault) return `${JSON.stringify(value.slice(0, 253))} ${fault}`;
  }
  return undefined;
}

function faultOf(type: string, value: string, node: KnownNode, surroundings: Surroundings): string | undefined {
  const { nodes, entries, podCIDRs, serviceCIDRs, hasCloudProvider, isApiServer } = surroundings;
  const isAddress = type === "ip" && ipaddr.isValid(value);
  if (!isAddress && !(type === "dns" && isDnsName(value))) return "is neither a plain name nor an address";
  const claims = ({ name, claims: listed }: KnownNode): boolean => [name, ...listed].map(canonical).includes(value);
  if (!claims(node) || !(isAddress || hasCloudProvider || value === node.name)) return "is not the node's own";

  const owner = entries.find(({ name, address }) => [name, canonical(address)].includes(value))?.name;
  if (owner === node.name) return undefined;
  // A machine that is gone leaves a Node behind, and its address passes to another.
  const rival = owner ?? nodes.find((other) => other !== node && other.isReady && claims(other))?.name;
  if (rival !== undefined) return `belongs to the node ${rival}`;
  if (isApiServer(value) && !node.isControlPlane) return "belongs to the API server";
  const isInternal = isAddress
    ? ipaddr.parse(value).range() === "loopback" ||
      [...podCIDRs, ...serviceCIDRs].some((range) => contains(range, value))
    : /^localhost$|\.svc(\.|$)/.test(value);
  return isInternal ? "belongs to a Service, a pod or every host" : undefined;
}
