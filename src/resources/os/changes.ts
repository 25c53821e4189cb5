import { isDeepStrictEqual } from "node:util";
import type { Facts } from "../../node/facts.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { addressesIn, openingsFor, type FirewallSettings } from "./firewall/openings.ts";
import { firewallsIn } from "./firewall/state.ts";
import { kernelSettings, lastKernelSettingsPath, type KernelSettings } from "./kernel.ts";

/** What the cluster asks of a node's operating system. */
export interface DesiredOs extends Omit<FirewallSettings, "public" | "nodes"> {
  /** Asked only of a host with a firewall, since the answer is as large as the cluster. */
  readonly nodes: () => FirewallSettings["nodes"];
  readonly os: Cluster["os"];
  readonly hasJoined: boolean;
  readonly turnsSwapOff: boolean;
}

/** `says` is for the plan. */
export type OsChange = { readonly says: string } & (
  | { readonly kind: "selinux" | "swap-off" | "swap-on" | "network-manager" | "close-firewall" }
  | { readonly kind: "kernel"; readonly settings: KernelSettings }
  | { readonly kind: "open-firewall"; readonly settings: FirewallSettings }
);

/** In the order in which they are made. */
export function* osChanges(facts: Facts, desired: DesiredOs): Generator<OsChange> {
  if (facts.selinuxEnforcing && desired.os.selinux === "permissive")
    yield { kind: "selinux", says: "sets SELinux to permissive" };
  yield* firewallChanges(facts, desired);
  const settings = kernelSettings(desired.podCIDRs, facts.advertisedLink);
  // Preparing a node sets them too, which is soon enough for a new local host and saves it a step.
  if (facts.kernelSwitchesOff.some((key) => key in settings) && (desired.hasJoined || !facts.localHost))
    yield { kind: "kernel", settings, says: "turns on forwarding" };
  if (desired.turnsSwapOff && facts.swaps.length > 0)
    yield { kind: "swap-off", says: `turns off swap (${facts.swaps.join(", ")})` };
  if (!desired.turnsSwapOff && facts.swapTurnedOff) yield { kind: "swap-on", says: "turns swap on again" };
  if (facts.networkManagerTakesPodLinks)
    yield { kind: "network-manager", says: "tells NetworkManager to leave the pods' links alone" };
}

const listed = (words: readonly string[]): string => new Intl.ListFormat("en-GB").format(words);

function* firewallChanges({ firewall, fileHashes, record }: Facts, desired: DesiredOs): Generator<OsChange> {
  const { cni, podCIDRs, controlPlane, virtualIps, metallb } = desired;
  const [old, names] = [firewall.settings, firewallsIn(firewall)];
  if (!old && names.length === 0) return;
  const name = listed(names) || "the firewall";
  if (desired.os.firewall === "leave") {
    if (old) yield { kind: "close-firewall", says: `takes the cluster's rules out of ${name}` };
    return;
  }
  // A node that came to keeladm at work behind its firewall has an owner who has chosen who may reach it. One
  // that has this file was prepared by a keeladm that looks at firewalls, so its firewall was turned on later.
  const isPublic = old?.public ?? (!(desired.hasJoined || record) || lastKernelSettingsPath in fileHashes);
  const settings = {
    cni,
    podCIDRs,
    controlPlane,
    virtualIps,
    nodes: desired.nodes(),
    public: isPublic,
    ...(metallb && { metallb }),
  };
  const closed = firewallsIn(firewall, openingsFor(settings));
  if (closed.length === 0 && isDeepStrictEqual(old, settings)) return;
  yield { kind: "open-firewall", settings, says: describeOpening(old, settings, listed(closed) || name) };
}

function describeOpening(old: FirewallSettings | undefined, settings: FirewallSettings, name: string): string {
  const [before, after] = [addressesIn(old ?? settings), addressesIn(settings)];
  const moves = Object.entries({
    [`lets % through ${name}`]: after.filter((address) => !before.includes(address)),
    [`no longer lets % through ${name}`]: before.filter((address) => !after.includes(address)),
  }).flatMap(([words, addresses]) => (addresses.length > 0 ? words.replace("%", listed(addresses)) : []));
  if (moves.length > 0) return moves.join("; ");
  if (old && old.metallb !== settings.metallb)
    return `${settings.metallb ? "opens" : "closes"} MetalLB's port between the nodes in ${name}`;
  const outward = settings.controlPlane ? "the API and node ports" : "node ports";
  const others = settings.public ? `and ${outward} to all` : `and leaves who else reaches ${outward} as it is`;
  return `opens ${name} to the cluster's own nodes and pods, ${others}`;
}
