import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { writeFiles } from "../clients/host/files.ts";
import { script, type Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { messageOf } from "../errors.ts";
import { nodePaths } from "../node/paths.ts";
import signalFunction from "../node/scripts/signal-containers.sh";
import { syncFirewall } from "../resources/os/firewall/sync.ts";
import { kernelSettingsPath, procPathOf } from "../resources/os/kernel.ts";
import { osPaths } from "../resources/os/paths.ts";
import { parseSwaps, swapOffPath } from "../resources/os/swap.ts";
import { encodeRecord } from "../stored.ts";
import { allFinished } from "../wait.ts";
import { withoutRepeats, type Log } from "./log.ts";
import { readOrEmpty } from "./own-files.ts";

const pauseMs = { least: 5000, most: 60_000 };

// The kubelet starts it again. In its nftables mode it would not miss its table before the next change to a Service.
const restartKubeProxyScript = shell("# Restarts kube-proxy\nsignal_containers kube-proxy TERM", {}, signalFunction);

/** Undoes what a boot, a reload or a late service does to forwarding, swap, the firewall and the guard of the metadata service. */
export class OsKeeper {
  readonly #host: Host;
  readonly #log: Log;
  readonly #onFlush: () => Promise<void>;
  #peers: string | undefined;
  #hadKubeProxyTable = false;

  /** `onFlush` puts back the agent's other rules, which may have gone with the firewall's. */
  constructor(host: Host, log: Log, onFlush: () => Promise<void>) {
    this.#host = host;
    this.#log = log;
    this.#onFlush = onFlush;
  }

  /** Has the firewall let in the cluster's Nodes, which the file does not list if they joined by themselves. */
  admit(addresses: readonly string[]): void {
    this.#peers = encodeRecord({ addresses: addresses.toSorted() });
  }

  /** Runs until `signal` ends it, and needs no API. */
  async run(signal: AbortSignal): Promise<never> {
    const complain = withoutRepeats(this.#log);
    for (;;) {
      const started = performance.now();
      await allFinished([
        this.#keepForwarding(),
        this.#keepSwapOff(),
        this.#keepFirewall(),
        this.#keepMetadataBlocked(),
      ]).catch((error: unknown) => complain(messageOf(error)));
      // On a slow host, looking must not take more than a tenth of its time.
      const pause = Math.max(pauseMs.least, 10 * (performance.now() - started));
      await sleep(Math.min(pause, pauseMs.most), undefined, { signal });
    }
  }

  async #keepForwarding(): Promise<void> {
    for (const [, key = "", wanted] of (await readOrEmpty(kernelSettingsPath)).matchAll(/^(\S+) = (\d+)$/gm)) {
      const value = (await readOrEmpty(procPathOf(key))).trim();
      if (value === "" || value === wanted) continue;
      await run(this.#host, ["sysctl", "--quiet", `${key}=${wanted}`]);
      this.#log(`set ${key} back to ${wanted}`);
    }
  }

  async #keepSwapOff(): Promise<void> {
    if (!existsSync(swapOffPath) || existsSync("/run/systemd/container")) return;
    const swaps = parseSwaps(await readOrEmpty("/proc/swaps"));
    if (swaps.length === 0) return;
    await run(this.#host, [swapOffPath]);
    this.#log(`turned off swap on ${swaps.join(", ")}`);
  }

  async #keepMetadataBlocked(): Promise<void> {
    if (existsSync(nodePaths.metadataGuard)) await run(this.#host, [nodePaths.metadataGuard]);
  }

  async #keepFirewall(): Promise<void> {
    if (!existsSync(osPaths.firewall)) return;
    if (this.#peers && this.#peers !== (await readOrEmpty(osPaths.peers)))
      await writeFiles(this.#host, [{ path: osPaths.peers, content: this.#peers }]);
    const { found, changed } = await syncFirewall(this.#host);
    const wasFlushed = this.#hadKubeProxyTable && !found.hasKubeProxyTable;
    this.#hadKubeProxyTable = found.hasKubeProxyTable;
    if (changed) this.#log("brought the cluster's rules in the firewall up to date");
    if (wasFlushed) {
      await run(this.#host, script(restartKubeProxyScript));
      this.#log("restarted kube-proxy, whose rules had been flushed");
    }
    if (changed || wasFlushed) await this.#onFlush();
  }
}
