import { parseOsRelease, type OperatingSystem } from "../../artifacts/os-packages.ts";
import { lines } from "../../clients/host/run.ts";
import { printFile, type Probe, type Sections } from "../../node/probes.ts";
import { firewallProbes, parseFirewallState, type FirewallState } from "./firewall/state.ts";
import { kernelProbe } from "./kernel.ts";
import { managesPodLinks, networkManagerProbe } from "./network-manager.ts";
import { osPaths } from "./paths.ts";
import { isEnforcing, selinuxProbe } from "./selinux.ts";
import { parseSwaps, swapProbe } from "./swap.ts";

export interface OsFacts {
  readonly os: OperatingSystem;
  /** Now, or from the next boot. */
  readonly selinuxEnforcing: boolean;
  /** Of the kernel's switches for forwarding, the keys of those that are off now. */
  readonly kernelSwitchesOff: readonly string[];
  /** The files and devices that are in use. */
  readonly swaps: readonly string[];
  /** keeladm has turned some off. */
  readonly swapTurnedOff: boolean;
  readonly networkManagerTakesPodLinks: boolean;
  readonly firewall: FirewallState;
}

declare module "../../node/facts.ts" {
  interface Facts extends OsFacts {}
}

const commands = {
  osRelease: printFile("/etc/os-release"),
  selinux: selinuxProbe,
  kernelSwitches: kernelProbe,
  swaps: swapProbe,
  swapTurnedOff: `[[ -e ${osPaths.oldSwap} ]] && echo yes`,
  networkManager: networkManagerProbe,
  ...firewallProbes,
};

function parse(text: Sections<typeof commands>): OsFacts {
  return {
    os: parseOsRelease(text("osRelease")),
    selinuxEnforcing: isEnforcing(text("selinux")),
    kernelSwitchesOff: lines(text("kernelSwitches")),
    swaps: parseSwaps(text("swaps")),
    swapTurnedOff: text("swapTurnedOff") !== "",
    networkManagerTakesPodLinks: managesPodLinks(text("networkManager")),
    firewall: parseFirewallState(text),
  };
}

export const osProbe: Probe = { commands, parse };
