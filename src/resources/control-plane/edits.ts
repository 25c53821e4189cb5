// Manifests that are not as kubeadm writes them from the node's configuration.
import type { Host } from "../../clients/host/host.ts";
import { CommandError } from "../../clients/host/run.ts";
import type { Resource } from "../../engine/resource.ts";
import { versionOf, type ClusterConfiguration } from "../../kubeadm/cluster-configuration.ts";
import { configuredFlags } from "../../kubeadm/control-plane-files.ts";
import type { Difference } from "../../kubeadm/differences.ts";
import { encryptionFlag, encryptsSecrets } from "../../kubeadm/encryption.ts";
import { components, encryptionConfigPath, manifestPath, type ComponentName } from "../../kubeadm/paths.ts";
import { handEdits } from "../../kubeadm/static-pod.ts";
import type { DriftedFile } from "../../node/baseline.ts";
import { kubeadmFile } from "../../node/kubeadm-files.ts";
import { nodePaths } from "../../node/paths.ts";
import { previewManifests, readManifests } from "../../node/static-pods.ts";
import { hasJoined, isAdopted, type ClusterState, type KnownNode, type ListedNode } from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import type { Problem } from "../../state/problem.ts";
import { allFinished } from "../../wait.ts";

/** Each goes from what the manifest has to what kubeadm would write. */
export type ManifestEdits = Partial<Record<ComponentName, readonly Difference[]>>;

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** By the node's name, for those that have no baseline yet. */
    readonly previewedEdits?: ReadonlyMap<string, ManifestEdits>;
  }
}

/** Half way through a change, the manifests are of two configurations. The run that began it has shown their edits. */
export const isSettled = ({ record, facts }: KnownNode): boolean =>
  record !== undefined &&
  !facts?.interrupted &&
  (!record.controlPlane || record.kubelet.version === versionOf(record.controlPlane));

const driftedManifest = ({ facts }: KnownNode, name: ComponentName): DriftedFile | undefined =>
  facts?.driftedFiles.find(({ path }) => path === manifestPath(name));

const lacksBaseline = (node: KnownNode, name: ComponentName): boolean =>
  !node.facts?.record || driftedManifest(node, name)?.baseline === "";

/** A node with no baseline is asked to run kubeadm, once in a run. */
export function previewedEdits(): Resource {
  const found = new Map<string, ManifestEdits>();
  return {
    name: "control-plane",
    async observe(state, { hostOf }) {
      const unread = state.controlPlanes.filter(
        (node) =>
          hasJoined(node) &&
          isSettled(node) &&
          !found.has(node.name) &&
          components.some((name) => lacksBaseline(node, name)),
      );
      const read = async (node: ListedNode): Promise<void> => {
        try {
          found.set(node.name, await preview(await hostOf(node.name), state, node));
        } catch (error) {
          // It may lack a file that this run restores. Until kubeadm works, it cannot write a manifest anew either.
          if (!(error instanceof CommandError)) throw error;
        }
      };
      await allFinished(unread.map(read));
      return { previewedEdits: found };
    },
    diff: () => ({}),
  };
}

async function preview(host: Host, state: ClusterState, node: ListedNode): Promise<ManifestEdits> {
  const settings = kubeadmSettingsOf(state, node, node.record?.controlPlane);
  const registration = {
    ...settings.registration,
    ...(node.membership === "adoptable" && { patchesFolder: undefined }),
  };
  const [inUse, generated] = await Promise.all([
    readManifests(host),
    previewManifests(host, kubeadmFile({ ...settings, registration }).content),
  ]);
  return Object.fromEntries(components.map((name) => [name, handEdits(inUse[name], generated[name])]));
}

export function editsOf(name: ComponentName, node: ListedNode, state: ClusterState): readonly Difference[] {
  if (node.facts?.interrupted || node.pool.files.some(({ path }) => path === manifestPath(name))) return [];
  if (lacksBaseline(node, name)) return state.previewedEdits?.get(node.name)?.[name] ?? [];
  const drifted = driftedManifest(node, name);
  const edits = drifted ? handEdits(drifted.content, drifted.baseline) : [];
  // An upgrade that was undone keeps an etcd that has opened the data.
  return name === "etcd" && !isSettled(node) && edits.some(({ path }) => path === "image") ? [] : edits;
}

const isSetBy = (configuration: ClusterConfiguration, name: ComponentName, { path }: Difference): boolean =>
  configuredFlags(configuration, [name]).some(([flag]) => path === `--${flag}`);

/** Without that flag, or with keeladm's key in the place of the user's, no Secret could be read. */
const losesEncryption = (name: ComponentName, edit: Difference, { configuration }: ClusterState): boolean =>
  edit.path === `--${encryptionFlag}` &&
  edit.from !== undefined &&
  (encryptsSecrets(configuration) ? edit.from !== encryptionConfigPath : !isSetBy(configuration, name, edit));

/**
 * Whether a manifest is written anew for its edits alone. An adopted node's owner may have made them long before there was
 * a file, so there only those count that go against the file.
 */
export function hasDrifted(name: ComponentName, node: ListedNode, state: ClusterState): boolean {
  const edits = editsOf(name, node, state);
  if (edits.some((edit) => losesEncryption(name, edit, state))) return false;
  if (!isAdopted(node)) return edits.length > 0;
  return edits.some((edit) => isSetBy(state.configuration, name, edit) || (edit.path === "image" && name !== "etcd"));
}

/** What writing these manifests anew undoes, and why it must not be done. */
export function droppedEdits(
  names: readonly ComponentName[],
  node: ListedNode,
  state: ClusterState,
): { values: Difference[]; problems: Problem[] } {
  const edits = names.flatMap((name) => editsOf(name, node, state).map((edit) => ({ name, edit })));
  const wanted = (name: ComponentName, { path, to }: Difference): string | undefined =>
    configuredFlags(state.configuration, [name]).findLast(([flag]) => path === `--${flag}`)?.[1] ?? to;
  return {
    values: edits
      .map(({ name, edit }) => ({ path: `${name}.yaml ${edit.path}`, from: edit.from, to: wanted(name, edit) }))
      .filter(({ from, to }) => from !== to),
    problems: edits
      .filter(({ name, edit }) => losesEncryption(name, edit, state))
      .map(({ name }) => ({
        host: node.name,
        message: `--${encryptionFlag} was set by hand in ${name}.yaml, and without it no Secret could be read`,
        hint: "Add the flag and its volume to kubernetes.apiServer in the file.",
        unsafe: true,
      })),
  };
}

export const editsReason = `its manifests were edited by hand, and the old ones are kept in ${nodePaths.replaced}`;

export function keptEditWarnings(node: ListedNode, state: ClusterState): string[] {
  return components.flatMap((name) => {
    const edits = hasDrifted(name, node, state) ? [] : editsOf(name, node, state);
    const paths = edits.map(({ path }) => path).join(", ");
    return paths
      ? `${node.name}: ${name}.yaml has edits that the file lacks (${paths}), which its next change would drop`
      : [];
  });
}

/** The version of an API server whose image was changed past keeladm, as by `kubeadm upgrade`. */
export function editedVersionOf(node: ListedNode, state: ClusterState): string | undefined {
  const image = editsOf("kube-apiserver", node, state).find(({ path }) => path === "image")?.from;
  return /:v(\d+\.\d+\.\d+)/.exec(image ?? "")?.[1];
}
