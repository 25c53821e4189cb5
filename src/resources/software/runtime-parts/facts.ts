import { containerdUnit } from "../../../artifacts/runtime-files.ts";
import { runtimeParts, type RuntimePart } from "../../../artifacts/source.ts";
import { lines } from "../../../clients/host/run.ts";
import { shell } from "../../../clients/host/shell.ts";
import { nodePaths } from "../../../node/paths.ts";
import { printFile, type Sections } from "../../../node/probes.ts";
import { decodeRecord } from "../../../stored.ts";
import {
  containerdProgram,
  folderOf,
  knownCniFolders,
  mainPrograms,
  receiptsFolder,
  upgradeRecordPath,
} from "./places.ts";
import printOwnText from "./print-own-parts.sh";

export interface InstalledPart {
  readonly part: RuntimePart;
  readonly folder: string;
  /** `undefined` for a build that does not tell. */
  readonly release: string | undefined;
}

export interface PartUpgrade {
  readonly part: RuntimePart;
  readonly folder: string;
  readonly from: string | undefined;
  readonly to: string;
  /** It takes the place of a containerd that the host came with, which `destroy` gives back. */
  readonly takesOver: boolean;
}

export interface PartFacts {
  /** Those that keeladm installed, and that nobody has replaced since. */
  readonly ownParts: readonly InstalledPart[];
  /** What a run that was killed was upgrading. */
  readonly interruptedParts: readonly PartUpgrade[];
}

const places = runtimeParts.flatMap((part) =>
  knownCniFolders.map((cniFolder) => `${part} ${folderOf(part, cniFolder)} ${mainPrograms[part]}`),
);

export const partCommands = {
  ownParts: shell(printOwnText, {
    part_places: [...new Set(places)],
    receipts_dir: receiptsFolder,
    stamp_path: nodePaths.identity,
    settings_dir: nodePaths.settings,
    containerd_path: containerdProgram,
    unit_path: containerdUnit.path,
    unit_mark: "# Containers run on while containerd restarts.",
  }),
  interruptedParts: printFile(upgradeRecordPath),
};

export function parsePartFacts(text: Sections<typeof partCommands>, label: string): PartFacts {
  const record = text("interruptedParts");
  return {
    ownParts: lines(text("ownParts")).map((line) => {
      const [part, folder = ""] = line.split(" ");
      return { part: part as RuntimePart, folder, release: /\d+\.\d+\.\d+/.exec(line)?.[0] };
    }),
    interruptedParts: record
      ? decodeRecord<{ parts: PartUpgrade[] }>(record, `${upgradeRecordPath} on ${label}`).parts
      : [],
  };
}
