import { writeFiles } from "../../host/files.ts";
import { script } from "../../host/host.ts";
import { exclusively } from "../../host/lock.ts";
import { run } from "../../host/run.ts";
import { balancerFile } from "../../node/balancer.ts";
import { runHooks } from "../../node/hooks.ts";
import { provideImages } from "../../node/images.ts";
import { kernelModules, kernelSettingsPath, unitsOf } from "../../node/managed-files.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { authorityOf } from "../observed.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";
import { backendAddresses, hasJoined } from "../situation.ts";
import { managedChanges } from "../wanted-files.ts";
import { imageNeedsOf, keyHolder, targetOf, type ActionContext } from "./context.ts";

const kernelScript = `
for module; do modprobe "$module"; done
sysctl --quiet --load ${kernelSettingsPath}`;

// The kubelet is left for kubeadm to start, once it has a configuration.
const startScript = `
systemctl enable --quiet --no-reload kubelet.service "$@"
systemctl daemon-reload
systemctl start "$@"`;

const withdrawScript = `
for path; do [[ $path != *.service ]] || systemctl disable --quiet --now "\${path##*/}"; done
rm -f -- "$@"`;

/** The balancer starts last, so a new node whose balancer runs has had all of this. */
export async function prepareNode(context: ActionContext): Promise<void> {
  const { situation, agentSource, contents } = context;
  const { cluster } = situation;
  const { node, facts, host } = await targetOf(context);
  const { stale, unwanted } = managedChanges(situation, agentSource)(node, facts);
  const backends = backendAddresses(situation);
  const seeding = balancerNeed(node, backends) === "seed";
  const seed = seeding
    ? [{ path: nodePaths.ca, content: authorityOf(keyHolder(situation)) ?? "", mode: 0o644 }, balancerFile(backends)]
    : [];
  // Stopped before their files change, so that a run which is killed in between leaves something for the next to see.
  // A balancer that serves keeps running: a change to its unit can wait for the next boot.
  const affected = [
    ...stale.flatMap(({ unit }) => (unit === units.balancer ? [] : (unit ?? []))),
    ...(seeding ? [units.balancer] : []),
  ];
  const running = facts.activeUnits.filter((unit) => affected.includes(unit));
  if (running.length > 0) await run(host, exclusively(["systemctl", "stop", ...running]));
  if (unwanted.length > 0) await run(host, exclusively(script(withdrawScript, ...unwanted)));

  await writeFiles(host, [...stale, ...seed]);
  await run(host, exclusively(script(kernelScript, ...(facts.localHost ? [] : kernelModules))));
  if (!hasJoined(node)) {
    await runHooks(host, contents.get(node.pool.name)?.hooks ?? [], {
      KEELADM_CLUSTER: cluster.name,
      KEELADM_POOL: node.pool.name,
      KEELADM_NODE: node.name,
      KEELADM_ADDRESS: node.address ?? "",
    });
    // An API server gives up after 20 s with no etcd quorum, so no founder may still lack an image when another starts.
    await provideImages(host, imageNeedsOf(context, node));
  }
  const started = unitsOf(cluster, node.role).filter((unit) => unit !== "kubelet.service");
  await run(host, exclusively(script(startScript, ...started)));
}
