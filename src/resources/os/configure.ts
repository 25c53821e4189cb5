import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import type { Facts } from "../../node/facts.ts";
import { units } from "../../node/paths.ts";
import type { OsChange } from "./changes.ts";
import { deleteKubeProxyTablesScript } from "./firewall/nftables.ts";
import { closeFirewall, openFirewall } from "./firewall/sync.ts";
import { restoreKernelScript, setKernel } from "./kernel.ts";
import { networkManagerConfig, restoreNetworkManagerScript, sparePodLinksScript } from "./network-manager.ts";
import { permissiveScript, restoreSelinuxScript } from "./selinux.ts";
import { restoreSwapScript, swapFiles, swapOffScript } from "./swap.ts";

const scripts = {
  selinux: script(permissiveScript),
  "swap-off": script(`systemctl daemon-reload\n${swapOffScript}`),
  "swap-on": script(restoreSwapScript),
  "network-manager": script(sparePodLinksScript, networkManagerConfig),
};

/** Each change notes what was there before it makes any, and is seen to be done by the state of the host itself. */
export async function configureOs(
  host: Host,
  facts: Pick<Facts, "localHost" | "activeUnits">,
  changes: Iterable<OsChange>,
): Promise<void> {
  for (const change of changes) {
    // First, or systemd would turn it on again with the next unit that starts.
    if (change.kind === "swap-off") await writeFiles(host, swapFiles);
    if (change.kind === "kernel") await setKernel(host, change.settings, facts.localHost);
    else if (change.kind === "open-firewall") await openFirewall(host, change.settings);
    else if (change.kind === "close-firewall") await withoutAgent(host, facts, () => closeFirewall(host));
    else await run(host, exclusively(scripts[change.kind]));
  }
}

/** It would put back the rules as they are taken out. One that a killed run leaves stopped is started by the next. */
async function withoutAgent(
  host: Host,
  { activeUnits }: Pick<Facts, "activeUnits">,
  work: () => Promise<void>,
): Promise<void> {
  if (!activeUnits.includes(units.agent)) return work();
  await run(host, exclusively(["systemctl", "stop", units.agent]));
  await work().finally(() => run(host, exclusively(["systemctl", "start", units.agent])));
}

/** Puts the operating system back as it was, once the node's agent and pods have stopped. It is safe to run twice. */
export async function restoreOs(host: Host): Promise<void> {
  await run(host, exclusively(script(deleteKubeProxyTablesScript)));
  await closeFirewall(host);
  const steps = [restoreKernelScript, restoreSwapScript, restoreNetworkManagerScript, restoreSelinuxScript];
  await run(host, exclusively(script(steps.join("\n"))));
}
