import { packagesOf } from "../../artifacts/os-packages.ts";
import { packagedImagesPath } from "../../artifacts/packaged-images.ts";
import { containerdConfig, usualCniFolder } from "../../artifacts/runtime-files.ts";
import { nodePrograms } from "../../artifacts/source.ts";
import { writeFiles, type HostFile, type Streamed } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import type { Facts } from "../../node/facts.ts";
import { units } from "../../node/paths.ts";
import { encodeRecord } from "../../stored.ts";
import { amendContainerdConfig, type ContainerdWish } from "../runtime/containerd-changes.ts";
import { reconfigureContainerd } from "../runtime/containerd.ts";
import { isPause, listImages, type ImageNeeds } from "../runtime/images.ts";
import { cniFolderOf, containerdWishOf, softwareNeeds, type SoftwareWish } from "./needs.ts";
import { installPackages, installRuntimePart } from "./packages.ts";
import { installPrograms, stageVersion, unstageVersion } from "./programs.ts";
import { takeOverKubelet } from "./take-over-kubelet.ts";

export interface SoftwareSupply extends Pick<ImageNeeds, "source" | "configuration"> {
  /** A bundle's packages for this host, in place of its own package sources. */
  readonly bundled?: Streamed | undefined;
  /** For its package manager. */
  readonly environment: Record<string, string>;
  /** Hears of a package source that failed, where the installation went on without it. */
  readonly warn: (text: string) => void;
}

const stopBalancerScript = `
! systemctl is-active --quiet ${units.balancer} || systemctl stop ${units.balancer}`;

/** Each part is there or is not, so a run that was killed leaves the next to send only the rest. */
export async function installSoftware(
  host: Host,
  facts: Facts,
  wish: SoftwareWish,
  supply: SoftwareSupply,
): Promise<void> {
  const [needs, { version }, { source, bundled, environment }] = [softwareNeeds(facts, wish), wish, supply];
  const { family } = facts.os;
  if (needs.programs.length > 0 && family)
    for (const text of await installPackages(host, {
      family,
      packages: packagesOf(needs.programs, family),
      bundled,
      environment,
    }))
      supply.warn(text);
  for (const part of needs.runtime)
    await installRuntimePart(host, part, await (await source()).file(part), cniFolderOf(facts, wish));
  if (!wish.isNew) return;

  // A node whose balancer is stopped is prepared anew. That sends the version's images, and starts it again.
  await run(host, exclusively(script(stopBalancerScript)));
  if (needs.takeover.programs.length + needs.takeover.unitFiles.length > 0) await takeOverKubelet(host, needs.takeover);
  if (needs.kubernetes) {
    if (!facts.stagedVersions.includes(version)) await stageVersion(host, version, await source());
    await installPrograms(host, version, nodePrograms);
    await unstageVersion(host, version);
  }
  const files = [...needs.units];
  const names = needs.imageNames ? (await source()).packagedImages : undefined;
  if (names) files.push({ path: packagedImagesPath, content: encodeRecord(names), mode: 0o644 });
  const containerdWish = containerdWishOf(facts, wish);
  const first = needs.containerdConfig ? await firstContainerdConfig(host, containerdWish, supply) : undefined;
  // One that keeladm has just installed has never run, and has nothing to go back to.
  const isInstalled = first !== undefined && needs.runtime.includes("containerd");
  await writeFiles(host, isInstalled ? [...files, first] : files);
  if (!isInstalled && (first || needs.containerdChanges.length > 0))
    await reconfigureContainerd(host, containerdWish, facts.containerdVersion, first);
}

async function firstContainerdConfig(
  host: Host,
  wish: ContainerdWish,
  { configuration }: SoftwareSupply,
): Promise<HostFile> {
  const sandboxImage = (await listImages(host, "kubeadm", configuration)).find(isPause) ?? "";
  const usual = containerdConfig({ sandboxImage, cniFolder: usualCniFolder, localHost: wish.localHost });
  return { ...usual, ...amendContainerdConfig([usual], wish)[0] };
}
