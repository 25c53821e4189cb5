import type { Host } from "../host/host.ts";
import { attempt, lines } from "../host/run.ts";
import type { EffectiveConfig } from "./arguments.ts";
import { ConnectionError } from "./errors.ts";

/** Asks OpenSSH what its configuration says of an address. Nothing is dialled. */
export async function effectiveConfig(
  machine: Host,
  address: string,
  options: readonly string[],
): Promise<EffectiveConfig> {
  const { status, stdout, stderr } = await attempt(machine, ["ssh", "-G", "-T", ...options, "--", address]);
  if (status !== 0) throw new ConnectionError("settings", `ssh refuses its settings: ${lines(stderr).join("; ")}`);
  const valuesOf = (key: string): string[] =>
    lines(stdout).flatMap((line) => (line.startsWith(`${key} `) ? [line.slice(key.length + 1)] : []));
  return {
    hostName: valuesOf("hostname")[0] ?? address,
    port: Number(valuesOf("port")[0]),
    hostKeyAlias: valuesOf("hostkeyalias")[0],
    knownHostsFiles: valuesOf("userknownhostsfile")[0] ?? "",
    identityFiles: valuesOf("identityfile"),
    strict: valuesOf("stricthostkeychecking")[0] === "true",
    proxied: [...valuesOf("proxyjump"), ...valuesOf("proxycommand")].length > 0,
  };
}
