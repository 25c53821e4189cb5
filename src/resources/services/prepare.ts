import { setTimeout as sleep } from "node:timers/promises";
import type { Recipient } from "../../artifacts/delivery/courier.ts";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { KeeladmError } from "../../errors.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { balancerFile, gatewayBalancerFile } from "../balancer/balancer.ts";
import { runHooks } from "../files/hooks.ts";
import type { Hook } from "../files/pool-contents.ts";
import { setKernel, type KernelSettings } from "../os/kernel.ts";
import { provideImages } from "../runtime/images.ts";
import { imageNeedsOf, type ImageRequest } from "../software/supply.ts";
import type { ManagedChanges } from "./managed-files.ts";

export interface Preparation extends ManagedChanges {
  /** The balancer's first settings. */
  readonly seed:
    { readonly ca: string; readonly backends: readonly string[]; readonly gateway?: Gateway | undefined } | undefined;
  readonly kernel: KernelSettings;
  readonly localHost: boolean;
  readonly activeUnits: readonly string[];
  readonly units: readonly string[];
  /** Its old agent comes back if the new one does not stay up. */
  readonly replacesAgent: boolean;
  readonly beforeJoin:
    | { readonly hooks: readonly Hook[]; readonly names: Parameters<typeof runHooks>[2]; readonly images: ImageRequest }
    | undefined;
}

// The kubelet is left for kubeadm to start, once it has a configuration.
const startScript = `
systemctl enable --quiet --no-reload kubelet.service "$@"
systemctl daemon-reload
systemctl start "$@"`;

const withdrawScript = `
[[ " $* " != *" ${nodePaths.metadataGuard} "* ]] || ${nodePaths.metadataGuard} off
for path; do [[ $path != *.service ]] || systemctl disable --quiet --now "\${path##*/}"; done
rm -f -- "$@"`;

/** With its settings, since an old agent may not be able to read a new one's. */
const agentCopies = [
  [nodePaths.agent, nodePaths.previousAgent],
  [nodePaths.agentConfig, nodePaths.previousAgentConfig],
] as const;

/** The balancer starts last, so a new node whose balancer runs has had all of this. */
export async function prepareHost(
  host: Recipient,
  preparation: Preparation,
  { supply, signal }: ChangeContext,
): Promise<void> {
  const { stale, unwanted, seed, beforeJoin, replacesAgent } = preparation;
  const seeded = seed
    ? [
        { path: nodePaths.ca, content: seed.ca, mode: 0o644 },
        seed.gateway ? gatewayBalancerFile(seed.gateway) : balancerFile(seed.backends),
      ]
    : [];
  if (replacesAgent) for (const paths of agentCopies) await run(host, exclusively(["cp", "--", ...paths]));

  // Stopped before their files change, so that a run which is killed in between leaves something for the next to see.
  // A balancer that serves keeps running: a change to its unit can wait for the next boot.
  const affected = [
    ...stale.flatMap(({ unit }) => (unit === units.balancer ? [] : (unit ?? []))),
    ...(seed ? [units.balancer] : []),
  ];
  const running = preparation.activeUnits.filter((unit) => affected.includes(unit));
  // An agent that keeps crashing is not active, and must still not start with half of its files.
  const stopped = replacesAgent ? [...new Set([...running, units.agent])] : running;
  if (stopped.length > 0) await run(host, exclusively(["systemctl", "stop", ...stopped]));
  if (unwanted.length > 0) await run(host, exclusively(script(withdrawScript, ...unwanted)));
  // Before the file, from which the agent would set them without a note of what they were.
  await setKernel(host, preparation.kernel, preparation.localHost);
  await writeFiles(host, [...stale, ...seeded]);

  if (beforeJoin) {
    await runHooks(host, beforeJoin.hooks, beforeJoin.names);
    // An API server gives up after 20 s with no etcd quorum, so no founder may still lack an image when another starts.
    await provideImages(host, imageNeedsOf(beforeJoin.images, supply));
  }
  const started = preparation.units.filter((unit) => unit !== "kubelet.service");
  await run(host, exclusively(script(startScript, ...started)));
  if (replacesAgent) await keepAgentIfItRuns(host, signal);
}

const provingSeconds = 3;

async function keepAgentIfItRuns(host: Host, signal: AbortSignal): Promise<void> {
  const processId = (): Promise<string> =>
    run(host, ["systemctl", "show", "--property=MainPID", "--value", units.agent]);
  const first = await processId();
  await sleep(provingSeconds * 1000, undefined, { signal });
  if (Number(first) !== 0 && first === (await processId())) {
    await run(host, ["rm", ...agentCopies.map(([, copy]) => copy)]);
    return;
  }
  for (const [path, copy] of agentCopies) await run(host, exclusively(["mv", "--", copy, path]));
  await run(host, exclusively(["systemctl", "restart", units.agent]));
  throw new KeeladmError("the new agent did not stay up, so the old one runs again", {
    hint: `See \`journalctl -u ${units.agent}\` on the host.`,
  });
}
