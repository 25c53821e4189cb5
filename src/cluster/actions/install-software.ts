import { partOf, streamOf } from "../../artifacts/bundle-file.ts";
import { packagesOf } from "../../artifacts/os-packages.ts";
import { packagedImagesPath } from "../../artifacts/packaged-images.ts";
import { containerdConfig, usualCniFolder } from "../../artifacts/runtime-files.ts";
import { nodePrograms } from "../../artifacts/source.ts";
import { writeFiles } from "../../host/files.ts";
import { script } from "../../host/host.ts";
import { exclusively } from "../../host/lock.ts";
import { run } from "../../host/run.ts";
import { isPause, listImages } from "../../node/images.ts";
import { installPackages, installRuntimePart } from "../../node/install.ts";
import { units } from "../../node/paths.ts";
import { installPrograms, stageVersion, unstageVersion } from "../../node/programs.ts";
import { encodeRecord } from "../../stored.ts";
import { bundleFor, cniFolderOf, softwareNeeds } from "../planner/software.ts";
import { hasJoined } from "../situation.ts";
import { imageNeedsOf, targetOf, type ActionContext } from "./context.ts";

const stopScript = `
for unit; do ! systemctl is-active --quiet "$unit" || systemctl stop "$unit"; done`;

/** Each part is there or is not, so a run that was killed leaves the next to send only the rest. */
export async function installSoftware(context: ActionContext): Promise<void> {
  const { session, situation } = context;
  const { node, facts, host } = await targetOf(context);
  const { version } = situation.cluster.kubernetes;
  const needs = softwareNeeds(node, situation);
  const { source } = imageNeedsOf(context, node);

  if (needs.programs.length > 0 && facts.os.family) {
    const bundle = bundleFor(situation, facts);
    const part = bundle && partOf(bundle, "os-packages", facts.os.name);
    await installPackages(host, {
      family: facts.os.family,
      packages: packagesOf(needs.programs, facts.os.family),
      bundled: part && streamOf(bundle, part),
      environment: await session.supply.environment(),
    });
  }
  for (const part of needs.runtime)
    await installRuntimePart(host, part, await (await source()).file(part), cniFolderOf(facts));
  if (hasJoined(node)) return;

  // `prepare-node` follows for a node whose balancer is stopped. It sends the version's images, and starts both again.
  await run(host, exclusively(script(stopScript, units.balancer, ...(needs.containerdConfig ? ["containerd"] : []))));
  if (needs.kubernetes) {
    if (!facts.stagedVersions.includes(version)) await stageVersion(host, version, await source());
    await installPrograms(host, version, nodePrograms);
    await unstageVersion(host, version);
  }
  const files = [...needs.units];
  const names = needs.imageNames ? (await source()).packagedImages : undefined;
  if (names) files.push({ path: packagedImagesPath, content: encodeRecord(names), mode: 0o644 });
  if (needs.containerdConfig) {
    const sandboxImage = (await listImages(host, "kubeadm", situation.configuration)).find(isPause) ?? "";
    files.push(containerdConfig({ sandboxImage, cniFolder: usualCniFolder, localHost: facts.localHost }));
  }
  await writeFiles(host, files);
}
