import { posix } from "node:path";
import { writeFiles } from "../../clients/host/files.ts";
import { script } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import {
  inCluster,
  inHosting,
  onHost,
  type Change,
  type ChangeKind,
  type Description,
  type Named,
} from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { withKeyModes } from "../../node/kubeadm-files.ts";
import { restartStaticPods } from "../../node/restart.ts";
import { setAsideFunctions } from "../../node/set-aside.ts";
import { recordStep, stageKeys } from "./hosted-keys.ts";
import installText from "./install-keys.sh";
import { folderOf, progressFile, type Progress, type Step } from "./progress.ts";
import { hostSteps, type ClusterWork, type HostStep, type Rotation } from "./rotation.ts";

export interface Stage {
  readonly rotation: Rotation;
  /** The control planes. */
  readonly names: readonly string[];
  readonly id: string;
}

// Rule 8: an older snapshot can be read only with the old keys.
const startScript = `
${setAsideFunctions}
rm -rf "$1" && copy_keys_aside rotation`;

/** Nothing uses the keys until all have the same. So after a kill they are simply made again. */
export const makeKeys = inCluster<Omit<Stage, "id"> & { readonly now: number }>(
  "make-keys",
  async ({ rotation, names, now }, { controlPlane, hostOf }) => {
    const { key, reads, make } = rotation;
    const inPki = (list: readonly string[] = []): string[] => list.map((name) => `${kubeadmPaths.pki}/${name}`);
    const old = await controlPlane.readKeys(inPki(reads.needed), inPki(reads.optional));
    const { id, files } = await make(
      Object.fromEntries(old.map(({ path, content }) => [posix.relative(kubeadmPaths.pki, path), content])),
      now,
    );
    if (controlPlane.hosting) return stageKeys(await controlPlane.hosting(), key, { id, files }, now);
    const staged = hostSteps.flatMap((step) =>
      Object.entries(files[step]).map(([name, content]) => ({ path: `${folderOf(key)}/${step}/${name}`, content })),
    );
    for (const name of names) {
      const host = await hostOf(name);
      await run(host, exclusively(script(startScript, folderOf(key))));
      await writeFiles(host, [...withKeyModes(staged), progressFile(key, { id, step: "prepared" })]);
    }
  },
);

const installScript = shell(installText, { pki_dir: kubeadmPaths.pki });

const stepKind = (kind: string, step: HostStep): ChangeKind<Stage, Named> =>
  onHost<Stage>(kind, async (host, { rotation: { key, restarts, around }, id }, { timeout }) => {
    const work = {
      install: async (): Promise<void> => {
        await run(host, exclusively(script(installScript, `${folderOf(key)}/${step}`)));
      },
      restart: () => restartStaticPods(host, restarts[step], timeout),
    };
    await (around?.[step]?.(host, work, timeout) ?? work.install().then(work.restart));
    await writeFiles(host, [progressFile(key, { id, step })]);
  });

const kinds = { trusted: "trust-new-key", switched: "use-new-key", dropped: "drop-old-key" } as const;

/** On one control plane, or with no node on a hosted one. */
export const takeStep = (step: HostStep, node: Named | undefined, stage: Stage, description: Description): Change =>
  node
    ? stepKind(kinds[step], step)(node, stage, description)
    : inHosting(kinds[step], (hosting) => recordStep(hosting, stage.rotation.key, step))(
        undefined,
        undefined,
        description,
      );

async function markAll(
  { rotation, names }: Stage,
  progress: Progress,
  { hostOf, controlPlane }: ChangeContext,
): Promise<void> {
  if (controlPlane.hosting) await recordStep(await controlPlane.hosting(), rotation.key, progress.step);
  for (const name of names) await writeFiles(await hostOf(name), [progressFile(rotation.key, progress)]);
}

export const clusterStepKind = (work: ClusterWork, step: Step): ChangeKind<Stage, undefined> =>
  inCluster<Stage>(work.kind, async (stage, context) => {
    await work.run?.(context);
    await markAll(stage, { id: stage.id, step }, context);
  });

export const finishRotation = inCluster<Stage>("finish-rotation", async ({ rotation, names, id }, context) => {
  await rotation.finish?.(context, id);
  if (context.controlPlane.hosting) await recordStep(await context.controlPlane.hosting(), rotation.key, undefined);
  for (const name of names) await run(await context.hostOf(name), exclusively(["rm", "-rf", folderOf(rotation.key)]));
});
