import type { Recipient } from "../../artifacts/delivery/courier.ts";
import { packagesOf, type OsFamily } from "../../artifacts/os-packages.ts";
import { packagedImagesPath } from "../../artifacts/packaged-images.ts";
import { containerdConfig, usualCniFolder } from "../../artifacts/runtime-files.ts";
import { nodePrograms } from "../../artifacts/source.ts";
import { writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import type { ChangeContext, OsPackagesRequest } from "../../engine/context.ts";
import type { ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { units } from "../../node/paths.ts";
import { encodeRecord } from "../../stored.ts";
import { amendContainerdConfig, type DesiredContainerd } from "../runtime/containerd-changes.ts";
import { reconfigureContainerd } from "../runtime/containerd.ts";
import { isPause, listImages } from "../runtime/images.ts";
import type { SoftwareNeeds } from "./needs.ts";
import { installPackages } from "./packages.ts";
import { installPrograms, stageVersion, unstageVersion } from "./programs.ts";
import { installPart } from "./runtime-parts/install.ts";
import { folderOf } from "./runtime-parts/places.ts";
import type { RuntimeSupply } from "./runtime-parts/wanted.ts";
import { imageNeedsOf, type ImageRequest } from "./supply.ts";
import { takeOverKubelet } from "./take-over-kubelet.ts";

export interface Installation {
  readonly needs: SoftwareNeeds;
  readonly version: string;
  readonly isNew: boolean;
  readonly isStaged: boolean;
  readonly family: OsFamily | undefined;
  readonly cniFolder: string;
  readonly containerd: { readonly desired: DesiredContainerd; readonly version: string | undefined };
  readonly runtime: RuntimeSupply;
  readonly images: ImageRequest;
  readonly packages: OsPackagesRequest;
}

const stopBalancerScript = `
! systemctl is-active --quiet ${units.balancer} || systemctl stop ${units.balancer}`;

/** A node whose balancer is stopped is prepared anew. That sends the version's images, and starts it again. */
export async function prepareAnew(host: Host): Promise<void> {
  await run(host, exclusively(script(stopBalancerScript)));
}

/** Each part is there or is not, so a run that was killed leaves the next to send only the rest. */
export async function install(
  host: Recipient,
  installation: Installation,
  { supply, emit }: ChangeContext,
): Promise<void> {
  const { needs, version, family, containerd, runtime, images } = installation;
  const { source } = imageNeedsOf(images, supply);
  if (needs.programs.length > 0 && family) {
    const [bundled, environment] = [await supply.osPackages(installation.packages), await supply.environment()];
    const warnings = await installPackages(host, {
      family,
      packages: packagesOf(needs.programs, family),
      bundled,
      environment,
    });
    for (const text of warnings) emit({ type: "warning", text: `${host.label}: ${text}` });
  }
  for (const part of needs.runtime) {
    const file = (await supply.source(runtime.source)).file(part);
    await installPart(
      host,
      { part, release: runtime.releases[part], folder: folderOf(part, installation.cniFolder) },
      file,
    );
  }
  if (!installation.isNew) return;

  await prepareAnew(host);
  if (needs.takeover.programs.length + needs.takeover.unitFiles.length > 0) await takeOverKubelet(host, needs.takeover);
  if (needs.kubernetes) {
    if (!installation.isStaged) await stageVersion(host, version, await source());
    await installPrograms(host, version, nodePrograms);
    await unstageVersion(host, version);
  }
  const files = [...needs.units];
  const names = needs.imageNames ? (await source()).packagedImages : undefined;
  if (names) files.push({ path: packagedImagesPath, content: encodeRecord(names), mode: 0o644 });
  const first = needs.containerdConfig
    ? await firstContainerdConfig(host, containerd.desired, images.configuration)
    : undefined;
  // One that keeladm has just installed has never run, and has nothing to go back to.
  const isInstalled = first !== undefined && needs.runtime.includes("containerd");
  await writeFiles(host, isInstalled ? [...files, first] : files);
  if (!isInstalled && (first || needs.containerdChanges.length > 0))
    await reconfigureContainerd(host, { ...containerd, first });
}

export async function firstContainerdConfig(
  host: Host,
  desired: DesiredContainerd,
  configuration: ClusterConfiguration,
): Promise<HostFile> {
  const sandboxImage = (await listImages(host, "kubeadm", configuration)).find(isPause) ?? "";
  const usual = containerdConfig({ sandboxImage, cniFolder: usualCniFolder, localHost: desired.localHost });
  return { ...usual, ...amendContainerdConfig([usual], desired)[0] };
}
