import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { takeLease } from "../../clients/kube/lease.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import type { ControllerSettings } from "../../node/records.ts";
import type { ApiAccess } from "../api.ts";
import type { Log } from "../log.ts";
import { persistently } from "../persistently.ts";
import { approveCertificates } from "./approve-certificates.ts";
import { publishPeers } from "./publish-peers.ts";

const [leaseSeconds, renewSeconds] = [15, 4];

export interface Candidate {
  /** The name of its node or its pod. */
  readonly holder: string;
  /** As an administrator. */
  readonly access: ApiAccess;
}

/** One control plane's agent at a time does what concerns the whole cluster. Runs until `signal` ends it. */
export async function runControllers(
  config: ControllerSettings,
  { holder: node, access }: Candidate,
  signal: AbortSignal,
  log: Log,
): Promise<void> {
  const { approves, podCIDRs, publishesPeers } = config;
  if (!approves) return;
  const lease = { name: "keeladm-controllers", holder: node, seconds: leaseSeconds };
  const controllers = (term: AbortSignal): Promise<unknown> =>
    Promise.all([
      approveCertificates({ ...approves, podCIDRs }, access, term, log),
      publishesPeers ? publishPeers(access, term, log) : undefined,
    ]);

  const campaign = async (): Promise<void> => {
    if (!existsSync(kubeadmPaths.adminConfig)) return;
    await access(async (api) => {
      const pause = (): Promise<void> => sleep(renewSeconds * 1000, undefined, { signal });
      while ((await takeLease(api, lease)) !== node) await pause();
      const term = new AbortController();
      const running = controllers(AbortSignal.any([signal, term.signal]));
      try {
        do await pause();
        while ((await takeLease(api, lease)) === node);
      } finally {
        term.abort();
        await running;
      }
    }, signal);
  };
  await persistently(campaign, signal, log);
}
