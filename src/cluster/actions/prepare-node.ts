import { nodePrograms } from "../../artifacts/packaged-kubernetes.ts";
import { sha256, writeFiles } from "../../host/files.ts";
import { script } from "../../host/host.ts";
import { exclusively } from "../../host/lock.ts";
import { run } from "../../host/run.ts";
import { balancerFile } from "../../node/balancer.ts";
import { pullMissingImages } from "../../node/images.ts";
import { kernelModules, kernelSettingsPath, managedFiles, unitsOf } from "../../node/managed-files.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { installPrograms, unstageVersion } from "../../node/programs.ts";
import { authorityOf, isControlPlane } from "../observed.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";
import { backendAddresses, hasJoined } from "../situation.ts";
import { keyHolder, targetOf, type ActionContext, type Target } from "./context.ts";
import { controlPlaneFiles } from "./kubeadm-files.ts";
import { stageArtifacts } from "./stage-artifacts.ts";

const kernelScript = `
for module; do modprobe "$module"; done
sysctl --quiet --load ${kernelSettingsPath}`;

// The kubelet is left for kubeadm to start, once it has a configuration.
const startScript = `
systemctl enable --quiet --no-reload kubelet.service "$@"
systemctl daemon-reload
systemctl start "$@"`;

/** The balancer starts last, so a new node whose balancer runs has had all of this. */
export async function prepareNode(context: ActionContext): Promise<void> {
  const { session, situation, agentSource } = context;
  const target = await targetOf(context);
  const { node, facts, host } = target;
  const isNew = !hasJoined(node);
  if (isNew) await provideVersion(context, target);

  const changed = managedFiles(situation.cluster, node.role, agentSource).filter(
    ({ path, content }) => facts.fileHashes[path] !== sha256(content),
  );
  const backends = backendAddresses(situation);
  const seeding = balancerNeed(node, backends) === "seed";
  const seed = seeding
    ? [{ path: nodePaths.ca, content: authorityOf(keyHolder(situation)) ?? "", mode: 0o644 }, balancerFile(backends)]
    : [];
  // Stopped before their files change, so that a run which is killed in between leaves something for the next to see.
  // A balancer that serves keeps running: a change to its unit can wait for the next boot.
  const affected = [
    ...changed.flatMap(({ unit }) => (unit === units.balancer ? [] : (unit ?? []))),
    ...(seeding ? [units.balancer] : []),
  ];
  const running = facts.activeUnits.filter((unit) => affected.includes(unit));
  if (running.length > 0) await run(host, exclusively(["systemctl", "stop", ...running]));

  const pulls = isNew && isControlPlane(node);
  await writeFiles(host, [...changed, ...seed, ...(pulls ? controlPlaneFiles(situation, node, []) : [])]);
  await run(host, exclusively(script(kernelScript, ...(facts.localHost ? [] : kernelModules))));
  // An API server gives up after 20 s with no etcd quorum, so no founder may still be pulling when another starts.
  if (pulls) await pullMissingImages(host, session.kubeadmOptions(node));
  await run(host, exclusively(script(startScript, ...unitsOf(node.role).filter((unit) => unit !== "kubelet.service"))));
}

async function provideVersion(context: ActionContext, { facts, host }: Target): Promise<void> {
  const { version } = context.situation.cluster.kubernetes;
  if (facts.versions.kubeadm === version && facts.versions.kubelet === version) return;
  if (!facts.stagedVersions.includes(version)) await stageArtifacts(context);
  await installPrograms(host, version, nodePrograms);
  await unstageVersion(host, version);
}
