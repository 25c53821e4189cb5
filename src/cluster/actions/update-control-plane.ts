import { writeFiles } from "../../clients/host/files.ts";
import { versionOf } from "../../kubeadm/cluster-configuration.ts";
import { affectedComponents, changesCertificateNames, differences } from "../../kubeadm/differences.ts";
import { establishedFlags } from "../../kubeadm/node-configuration.ts";
import { components, type ComponentName } from "../../kubeadm/paths.ts";
import { awaitHealthy } from "../../node/components.ts";
import { recordFile } from "../../node/records.ts";
import { differingComponents, replaceStaticPods, stagedManifests, stageManifests } from "../../node/static-pods.ts";
import { changeOrUndo, previousManifests } from "../../node/undo.ts";
import { reissueServingCertificates } from "../../resources/pki/renew-certificates.ts";
import { provideImages } from "../../resources/runtime/images.ts";
import { installPrograms } from "../../resources/software/programs.ts";
import { needsMending } from "../planner/control-plane.ts";
import { imageNeedsOf, recordedTargetOf, type ActionContext } from "./context.ts";
import { handOverLead } from "./hand-over-lead.ts";
import { controlPlaneFiles } from "./kubeadm-files.ts";

/** A new flag and a new version are the same work: kubeadm writes the manifests, and those that differ are swapped in. */
export async function updateControlPlane(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { configuration } = situation;
  const { node, host, record } = await recordedTargetOf(context);
  const running = record.controlPlane ?? configuration;
  const changes = differences(running, configuration);
  const candidates = needsMending(node) ? components : affectedComponents(changes);

  const swapIn = async (folder: string, among: readonly ComponentName[]): Promise<void> => {
    const differing = await differingComponents(host, folder, among);
    if (differing.includes("etcd")) await handOverLead(context, node);
    await replaceStaticPods(host, differing, folder, session.timeout);
    await awaitHealthy(host, components, session.timeout);
  };
  await changeOrUndo(host, session.signal, {
    subject: "control-plane",
    async make() {
      await writeFiles(host, controlPlaneFiles(situation, node, establishedFlags));
      if (versionOf(running) !== versionOf(configuration))
        await installPrograms(host, versionOf(configuration), ["kubeadm", "kubectl"]);
      if (candidates.length > 0) await provideImages(host, imageNeedsOf(context, node));
      if (changes.some(changesCertificateNames)) await reissueServingCertificates(host);
      await stageManifests(host);
      await swapIn(stagedManifests, candidates);
      await writeFiles(host, [recordFile("record", { ...record, controlPlane: configuration })]);
    },
    revert: () => swapIn(previousManifests, components),
  });
}
