// A rotation keeps its keys, and how far it has come, in a folder on each control plane.
import type { HostFile } from "../../clients/host/files.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { parseFiles, printFiles } from "../../node/probed-files.ts";
import type { Probe } from "../../node/probes.ts";
import { decodeRecord, encodeRecord } from "../../stored.ts";

export const rotatedKeys = ["ca", "service-account-key", "secrets-key"] as const;
export type RotatedKey = (typeof rotatedKeys)[number];

/** In their order. No control plane takes one before all have taken the last. */
export const steps = ["prepared", "trusted", "switched", "announced", "moved", "dropped"] as const;
export type Step = (typeof steps)[number];

export interface Progress {
  /** Names the new key, and gives nothing of it away. */
  readonly id: string;
  readonly step: Step;
}

declare module "../../node/facts.ts" {
  interface Facts {
    /** Those that are under way. */
    readonly rotations?: Readonly<Partial<Record<RotatedKey, Progress>>>;
  }
}

/** Among the keys, so that it goes wherever they go, and the components' pods can read it. */
export const folderOf = (key: RotatedKey | "*"): string => `${kubeadmPaths.pki}/rotation/${key}`;
const progressPath = (key: RotatedKey | "*"): string => `${folderOf(key)}/progress.json`;

export const progressFile = (key: RotatedKey, progress: Progress): HostFile => ({
  path: progressPath(key),
  content: encodeRecord(progress),
});

export const rotationsProbe: Probe = {
  commands: { rotations: printFiles(progressPath("*")) },
  parse: (text, label) => ({
    rotations: Object.fromEntries(
      parseFiles(text("rotations")).map(({ path, content }) => [
        path.split("/").at(-2),
        decodeRecord<Progress>(content, `${path} on ${label}`),
      ]),
    ),
  }),
};
