import type { Recipient } from "../../../artifacts/delivery/courier.ts";
import type { Artifact } from "../../../artifacts/source.ts";
import { writingTo } from "../../../clients/host/files.ts";
import { script, type Host } from "../../../clients/host/host.ts";
import { exclusively } from "../../../clients/host/lock.ts";
import { run } from "../../../clients/host/run.ts";
import { shell } from "../../../clients/host/shell.ts";
import type { InstalledPart } from "./facts.ts";
import { mainPrograms, receiptsFolder } from "./places.ts";
import unpackNodeScript from "./unpack-node.sh";
import unpackProgramsScript from "./unpack-programs.sh";
import receiptText from "./write-receipt.sh";

const receiptScript = shell(receiptText, { receipts_dir: receiptsFolder });

export async function writeReceipt(
  host: Host,
  { part, folder, release = "" }: InstalledPart,
  root = "",
): Promise<void> {
  await run(host, script(receiptScript, root, part, `${root}${folder}/${mainPrograms[part]}`, release));
}

/** Puts a part on a host that lacks it, or with a `root` below that folder. */
export async function installPart(host: Recipient, installed: InstalledPart, file: Artifact, root = ""): Promise<void> {
  const { part, folder } = installed;
  const [into, program] = [`${root}${folder}`, mainPrograms[part]];
  if (part === "runc") await host.receive(file, writingTo(`${into}/${program}`, 0o755));
  else {
    const strippedComponents = part === "containerd" ? "1" : "0";
    const argv =
      part === "node"
        ? script(unpackNodeScript, into)
        : script(unpackProgramsScript, into, strippedComponents, program);
    await host.receive(file, () => exclusively(argv));
  }
  await writeReceipt(host, installed, root);
}
