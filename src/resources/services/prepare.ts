import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import type { Facts } from "../../node/facts.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { balancerFile } from "../balancer/balancer.ts";
import { kernelSettings, setKernel } from "../os/kernel.ts";
import type { ManagedChanges } from "./managed-files.ts";

// The kubelet is left for kubeadm to start, once it has a configuration.
const startScript = `
systemctl enable --quiet --no-reload kubelet.service "$@"
systemctl daemon-reload
systemctl start "$@"`;

const withdrawScript = `
for path; do [[ $path != *.service ]] || systemctl disable --quiet --now "\${path##*/}"; done
rm -f -- "$@"`;

export interface Preparation extends ManagedChanges {
  /** The balancer's first settings. */
  readonly seed: { readonly ca: string; readonly backends: readonly string[] } | undefined;
  readonly podCIDRs: readonly string[];
  readonly units: readonly string[];
  readonly beforeStart: () => Promise<void>;
}

/** The balancer starts last, so a new node whose balancer runs has had all of this. */
export async function prepareHost(host: Host, facts: Facts, preparation: Preparation): Promise<void> {
  const { stale, unwanted, seed } = preparation;
  const seeded = seed ? [{ path: nodePaths.ca, content: seed.ca, mode: 0o644 }, balancerFile(seed.backends)] : [];
  // Stopped before their files change, so that a run which is killed in between leaves something for the next to see.
  // A balancer that serves keeps running: a change to its unit can wait for the next boot.
  const affected = [
    ...stale.flatMap(({ unit }) => (unit === units.balancer ? [] : (unit ?? []))),
    ...(seed ? [units.balancer] : []),
  ];
  const running = facts.activeUnits.filter((unit) => affected.includes(unit));
  if (running.length > 0) await run(host, exclusively(["systemctl", "stop", ...running]));
  if (unwanted.length > 0) await run(host, exclusively(script(withdrawScript, ...unwanted)));

  // Before the file, from which the agent would set them without a note of what they were.
  await setKernel(host, kernelSettings(preparation.podCIDRs, facts.advertisedLink), facts.localHost);
  await writeFiles(host, [...stale, ...seeded]);
  await preparation.beforeStart();
  const started = preparation.units.filter((unit) => unit !== "kubelet.service");
  await run(host, exclusively(script(startScript, ...started)));
}
