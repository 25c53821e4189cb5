import { writeFiles, type HostFile } from "../host/files.ts";
import type { Host } from "../host/host.ts";
import { attempt, lines, run } from "../host/run.ts";
import { KeeladmError } from "../errors.ts";
import { familyOf, type Family } from "../spec/cidr.ts";
import { nodePaths } from "./paths.ts";

/** Marks the agent's routes in the kernel, so that it never removes another program's. */
export const routeProtocol = "213";
export const bridgeName = "cni0";
export const natTable = "keeladm";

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

export function cniConfigFile(podCIDRs: readonly string[], mtu: number): HostFile {
  const ipam = { type: "host-local", ranges: podCIDRs.map((subnet) => [{ subnet }]) };
  const plugins = [
    { type: "bridge", bridge: bridgeName, isDefaultGateway: true, forceAddress: true, hairpinMode: true, mtu, ipam },
    { type: "portmap", capabilities: { portMappings: true } },
  ];
  return {
    path: nodePaths.cniConfig,
    content: `${JSON.stringify({ cniVersion: "1.0.0", name: "keeladm", plugins }, null, 2)}\n`,
    mode: 0o644,
  };
}

/** The bridge plugin's own masquerading would also hide a pod's address from pods on other nodes. */
export function natRules(podCIDRs: readonly string[], clusterRanges: readonly string[]): string {
  return podCIDRs
    .map((podCIDR) => {
      const [family, multicast] = familyOf(podCIDR) === 4 ? ["ip", "224.0.0.0/4"] : ["ip6", "ff00::/8"];
      const inside = [...clusterRanges.filter((range) => familyOf(range) === familyOf(podCIDR)), multicast];
      return `add table ${family} ${natTable}
flush table ${family} ${natTable}
table ${family} ${natTable} {
  chain leaving {
    type nat hook postrouting priority srcnat;
    ${family} saddr ${podCIDR} ${family} daddr != { ${inside.join(", ")} } masquerade
  }
}
`;
    })
    .join("");
}

/** The CNI file comes last, because it is what makes the node Ready. */
export async function setUpBridge(
  host: Host,
  address: string,
  podCIDRs: readonly string[],
  clusterRanges: readonly string[],
): Promise<void> {
  const links = JSON.parse(await run(host, ["ip", "-json", "address", "show", "to", address])) as { mtu?: number }[];
  await run(host, ["nft", "-f", "-"], { input: natRules(podCIDRs, clusterRanges) });
  await writeFiles(host, [cniConfigFile(podCIDRs, links.find(({ mtu }) => mtu)?.mtu ?? 1500)]);
}
