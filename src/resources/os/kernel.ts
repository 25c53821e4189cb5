import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { familyOf } from "../../spec/cidr.ts";
import { osPaths } from "./paths.ts";
import setText from "./set-kernel.sh";

export const kernelSettingsPath = "/etc/sysctl.d/90-keeladm.conf";
/** The same again. The last file wins at boot, and hardened images turn forwarding off in one named 99-something. */
export const lastKernelSettingsPath = "/etc/sysctl.d/zz-keeladm.conf";
export const kernelModules = ["overlay", "br_netfilter"] as const;

export type KernelSettings = Readonly<Record<string, number>>;

/** Without the bridge's setting, a reply between two pods on one bridge would miss the Service's address translation. */
const switches = {
  4: { "net.ipv4.ip_forward": 1, "net.bridge.bridge-nf-call-iptables": 1 },
  6: { "net.ipv6.conf.all.forwarding": 1, "net.bridge.bridge-nf-call-ip6tables": 1 },
};

export function kernelSettings(podCIDRs: readonly string[], advertisedLink: string | undefined): KernelSettings {
  if (!podCIDRs.some((cidr) => familyOf(cidr) === 6)) return switches[4];
  // A host that forwards ignores router advertisements unless told otherwise, and would lose its default route.
  return {
    ...switches[4],
    ...(advertisedLink && { [`net/ipv6/conf/${advertisedLink}/accept_ra`]: 2 }),
    ...switches[6],
  };
}

export const formatKernelSettings = (settings: KernelSettings): string =>
  Object.entries(settings)
    .map(([key, value]) => `${key} = ${value}\n`)
    .join("");

/** A key is written with slashes where a part of it may hold a dot. */
export const procPathOf = (key: string): string => `/proc/sys/${key.includes("/") ? key : key.replaceAll(".", "/")}`;

/** Prints the switches that are off. */
export const kernelProbe: string = Object.keys({ ...switches[4], ...switches[6] })
  .map((key) => `read -r on <${procPathOf(key)} && ((on)) || echo ${key}`)
  .join("\n");

const setScript = shell(setText, { os_dir: osPaths.folder, old_settings: osPaths.oldKernelSettings });

/** Changes the running kernel, and keeps the values that it first had. A local host's modules are its machine's. */
export async function setKernel(host: Host, settings: KernelSettings, localHost: boolean): Promise<void> {
  const argv = exclusively(script(setScript, ...(localHost ? [] : kernelModules)));
  await run(host, argv, { input: formatKernelSettings(settings) });
}

export const restoreKernelScript = `
[[ ! -e ${osPaths.oldKernelSettings} ]] || sysctl --quiet --ignore --load=${osPaths.oldKernelSettings}`;
