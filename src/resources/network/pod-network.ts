import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { attempt, lines, run } from "../../clients/host/run.ts";
import { KeeladmError } from "../../errors.ts";
import { nodePaths } from "../../node/paths.ts";
import type { AgentConfig } from "../../node/records.ts";
import { familyOf, type Family } from "../../spec/cidr.ts";
import { installPolicyPlugin, policyPlugin } from "./policy-plugin.ts";

/** Marks the agent's routes in the kernel, so that it never removes another program's. */
export const routeProtocol = "213";
export const bridgeName = "cni0";
export const natChain = "KEELADM-LEAVING";

/** The next hop for each pod range. */
export type Routes = ReadonlyMap<string, string>;

/** The `ip -batch` lines that turn one set of routes into another. */
export function routeChanges(current: Routes, wanted: Routes): string[] {
  return [
    ...[...current.keys()]
      .filter((range) => !wanted.has(range))
      .map((range) => `route delete ${range} proto ${routeProtocol}`),
    ...[...wanted]
      .filter(([range, via]) => current.get(range) !== via)
      .map(([range, via]) => `route replace ${range} via ${via} proto ${routeProtocol}`),
  ];
}

/** One node that cannot be routed to does not keep the others from being. */
export async function syncRoutes(host: Host, wanted: Routes, families: readonly Family[] = [4]): Promise<string[]> {
  const listings = await Promise.all(
    families.map((family) => run(host, ["ip", `-${family}`, "-json", "route", "show", "proto", routeProtocol])),
  );
  const listed = listings.flatMap((text) => JSON.parse(text) as { dst: string; gateway: string }[]);
  const changes = routeChanges(new Map(listed.map(({ dst, gateway }) => [dst, gateway])), wanted);
  if (changes.length === 0) return changes;
  const { status, stderr } = await attempt(host, ["ip", "-force", "-batch", "-"], { input: `${changes.join("\n")}\n` });
  if (status !== 0)
    throw new KeeladmError(`some routes could not be set; are all nodes on one segment? ${lines(stderr).join(" ")}`);
  return changes;
}

function cniConfigFile(podCIDRs: readonly string[], mtu: number, holdsPods: boolean): HostFile {
  const ipam = { type: "host-local", ranges: podCIDRs.map((subnet) => [{ subnet }]) };
  const plugins = [
    { type: "bridge", bridge: bridgeName, isDefaultGateway: true, forceAddress: true, hairpinMode: true, mtu, ipam },
    { type: "portmap", capabilities: { portMappings: true } },
    ...(holdsPods ? [{ type: policyPlugin }] : []),
  ];
  return {
    path: nodePaths.cniConfig,
    content: `${JSON.stringify({ cniVersion: "1.0.0", name: "keeladm", plugins }, null, 2)}\n`,
  };
}

/** The bridge plugin's own masquerading would also hide a pod's address from pods on other nodes. */
function natRules(podCIDR: string, clusterRanges: readonly string[]): string {
  const family = familyOf(podCIDR);
  const inside = [
    ...clusterRanges.filter((range) => familyOf(range) === family),
    family === 4 ? "224.0.0.0/4" : "ff00::/8",
  ];
  const rules = [...inside.map((range) => `-d ${range} -j RETURN`), `-s ${podCIDR} -j MASQUERADE`];
  return ["*nat", `:${natChain} - [0:0]`, ...rules.map((rule) => `-A ${natChain} ${rule}`), "COMMIT", ""].join("\n");
}

// Not nft, which crashes on the sets that a newer nft has made: the host's on kube-proxy's, or kube-proxy's on ours.
const natScript = `
"$1-restore" --wait --noflush
"$1" --wait -t nat -C POSTROUTING -j ${natChain} 2>/dev/null || "$1" --wait -t nat -A POSTROUTING -j ${natChain}`;

/** The CNI file comes last, because it is what makes the node Ready. */
export async function setUpBridge(
  host: Host,
  address: string,
  podCIDRs: readonly string[],
  { podCIDRs: clusterRanges, policyPluginFolder }: AgentConfig,
): Promise<void> {
  const links = JSON.parse(await run(host, ["ip", "-json", "address", "show", "to", address])) as { mtu?: number }[];
  for (const podCIDR of podCIDRs) {
    const program = familyOf(podCIDR) === 4 ? "iptables" : "ip6tables";
    await run(host, script(natScript, program), { input: natRules(podCIDR, clusterRanges) });
  }
  if (policyPluginFolder !== undefined) await installPolicyPlugin(host, policyPluginFolder);
  const mtu = links.find((link) => link.mtu)?.mtu ?? 1500;
  await writeFiles(host, [cniConfigFile(podCIDRs, mtu, policyPluginFolder !== undefined)]);
}
