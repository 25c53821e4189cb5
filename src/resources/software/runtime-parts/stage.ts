import type { Recipient } from "../../../artifacts/delivery/courier.ts";
import type { HostFile } from "../../../clients/host/files.ts";
import { script, type Host } from "../../../clients/host/host.ts";
import { attempt, lastLines, run } from "../../../clients/host/run.ts";
import type { ArtifactSupply, SourceRequest } from "../../../engine/context.ts";
import { KeeladmError } from "../../../errors.ts";
import { describeDifference, differences, type Difference } from "../../../kubeadm/differences.ts";
import { nodePaths } from "../../../node/paths.ts";
import { parseFiles } from "../../../node/probed-files.ts";
import { printContainerdConfig } from "../../runtime/configuration-files.ts";
import { parseContainerdSettings } from "../../runtime/containerd-settings.ts";
import checkScript from "./check-staged.sh";
import type { PartUpgrade } from "./facts.ts";
import { installPart } from "./install.ts";
import { mainPrograms, stagedNameOf } from "./places.ts";

/** containerd 1 and 2 read version 1 of the format, and imported files, each in its own way. */
export function misreadSettings(
  files: readonly HostFile[],
  { from, to }: Pick<PartUpgrade, "from" | "to">,
): Difference[] {
  const asReadBy = (version: string | undefined): object => {
    const { cgroupDriver, cniFolder, readsRegistries, hasOwnRegistries } = parseContainerdSettings(files, version);
    return { cgroupDriver, cniFolder, readsRegistries, hasOwnRegistries };
  };
  return differences(asReadBy(from), asReadBy(to));
}

async function requireSameReading(host: Host, upgrade: PartUpgrade): Promise<void> {
  const misread = misreadSettings(parseFiles(await run(host, script(`\n${printContainerdConfig}`))), upgrade);
  if (misread.length === 0) return;
  throw new KeeladmError(
    `containerd ${upgrade.to} would read the host's configuration otherwise: ${misread.map(describeDifference).join(", ")}`,
    { hint: "Put the CRI plugin's settings in one file, with `version = 2` and the plugins' long names." },
  );
}

/** Puts a release beside the one in use. Its folder appears only once the host has shown that it can run it. */
export async function stagePart(
  host: Recipient,
  upgrade: PartUpgrade,
  source: SourceRequest,
  supply: ArtifactSupply,
): Promise<void> {
  const [{ part, folder, to }, name] = [upgrade, stagedNameOf(upgrade)];
  if (part === "containerd") await requireSameReading(host, upgrade);
  const [file, draft] = [(await supply.source(source)).file(part), `${nodePaths.versions}/.${name}`];
  await run(host, ["rm", "-rf", draft]);
  await installPart(host, { part, folder, release: to }, file, draft);
  const { status, stderr } = await attempt(host, script(checkScript, draft, part, folder, mainPrograms[part], to));
  await run(host, status === 0 ? ["mv", "-T", draft, `${nodePaths.versions}/${name}`] : ["rm", "-rf", draft]);
  if (status !== 0)
    throw new KeeladmError(
      [`it cannot take ${part} ${to}, and nothing was changed`, ...lastLines(stderr, 4)].join("\n"),
    );
}
