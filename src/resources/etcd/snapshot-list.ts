import { basename } from "node:path";
import { nodePaths } from "../../node/paths.ts";
import type { Probe } from "../../node/probes.ts";
import { keysFolderOf } from "./snapshot-keys.ts";
import { backupLayout } from "./snapshot-manifest.ts";

export interface ListedSnapshot {
  /** Its file's. */
  readonly name: string;
  readonly path: string;
  /** When it was written, by its host's clock. */
  readonly time: number;
  readonly bytes: number;
  /** Those of the first release have none, nor has one whose host lacked a key. */
  readonly hasKeys: boolean;
}

declare module "../../node/facts.ts" {
  interface Facts {
    /** With those that a restore has set aside. */
    readonly snapshots: readonly ListedSnapshot[];
    /** When its record was last written, as it is by each change to its components or its kubelet. */
    readonly recordedAt?: number;
  }
}

export const snapshotsProbe: Probe = {
  commands: {
    snapshots: `found=(); for path in ${nodePaths.snapshots}{,-before-restore-*}/*.{db,keys/${backupLayout.manifest}}; do [[ -e $path ]] && found+=("$path"); done
      ((\${#found[@]})) && stat -c '%Y %s %n' "\${found[@]}"`,
    recordedAt: `[[ -d ${nodePaths.snapshots} ]] && stat -c %Y ${nodePaths.record}`,
  },
  parse(text) {
    const files = [...text("snapshots").matchAll(/^(\d+) (\d+) (.*)$/gm)];
    const paths = new Set(files.map(([, , , path]) => path));
    const snapshots = files.flatMap(([, seconds, bytes, path = ""]): ListedSnapshot[] => {
      const hasKeys = paths.has(`${keysFolderOf(path)}/${backupLayout.manifest}`);
      const time = Number(seconds) * 1000;
      return path.endsWith(".db") ? [{ name: basename(path), path, time, bytes: Number(bytes), hasKeys }] : [];
    });
    return { snapshots, recordedAt: Number(text("recordedAt")) * 1000 };
  },
};
