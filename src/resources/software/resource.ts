import { streamOf, type Bundle, type BundlePart } from "../../artifacts/bundle-file.ts";
import { privateArtifact } from "../../artifacts/source.ts";
import { onHost, type Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import {
  hasJoined,
  isReached,
  isUnseen,
  reachedNodes,
  type ClusterState,
  type ListedNode,
  type ReachedNode,
} from "../../state/cluster-state.ts";
import { loadExtraImage, provideImages } from "../runtime/images.ts";
import { install, type Installation } from "./install.ts";
import { cniFolderOf, desiredContainerdOf, describeNeeds, restartsForeignContainerd, softwareNeeds } from "./needs.ts";
import { droppedKubeletFlags } from "./obstacles.ts";
import { stageVersion } from "./programs.ts";
import { runtimeSupplyOf } from "./runtime-parts/wanted.ts";
import { expectedSettingsOf, firstSettingsOf } from "./runtime-settings.ts";
import {
  bundleFor,
  bundlesInUse,
  imageNeedsOf,
  imageRequestOf,
  desiredSoftwareOf,
  unsentImages,
  type ImageRequest,
} from "./supply.ts";
import { runsOtherVersion } from "./versions.ts";

export const installSoftware = onHost<Installation>("install-software", install);

/** Which nodes a resource is for. By default, all that answer. */
export const software = (isChosen: (node: ListedNode) => boolean = () => true): Resource => ({
  name: "software",
  diff: (state) => ({
    changes: state.listed.filter(isChosen).flatMap((node) => {
      if (isReached(node)) return [...installationOf(node, state), ...firstSettingsOf(node, state)];
      return isUnseen(node) ? [installSoftware.expected(node), ...expectedSettingsOf(node)] : [];
    }),
  }),
});

function installationOf(node: ReachedNode, state: ClusterState): Change[] {
  const [{ facts }, desired] = [node, desiredSoftwareOf(node, state)];
  const reason = [...describeNeeds(facts, desired)].join("; ");
  if (!reason) return [];
  const needs = softwareNeeds(facts, desired);
  const images = imageRequestOf(state, node);
  const installation = {
    needs,
    version: desired.version,
    isNew: desired.isNew,
    isStaged: facts.stagedVersions.includes(desired.version),
    family: facts.os.family,
    cniFolder: cniFolderOf(facts, desired),
    containerd: { desired: desiredContainerdOf(facts, desired), version: facts.containerdVersion },
    runtime: runtimeSupplyOf(node, state),
    images,
    packages: { bundle: images.source.bundle, os: facts.os.name, isGuest: node.pool.local?.vm === true },
  };
  const restarts = restartsForeignContainerd(facts, needs) ? ["containerd"] : [];
  return [installSoftware(node, installation, { reason, restarts })];
}

const loadImages = onHost<{ bundle: Bundle; parts: readonly BundlePart[] }>(
  "load-images",
  async (host, { bundle, parts }) => {
    for (const part of parts) await loadExtraImage(host, privateArtifact(streamOf(bundle, part)), part.sha256);
  },
);

/** Those that a bundle holds for every node. */
export const extraImages: Resource = {
  name: "software",
  diff: (state) => ({
    changes: state.listed.flatMap((node) => {
      if (!isReached(node)) return isUnseen(node) && state.bundles?.length ? loadImages.expected(node) : [];
      const [bundle, parts] = [bundleFor(state, node.facts), unsentImages(state, node.facts)];
      const reason = `it has not been sent ${parts.map(({ name }) => name).join(", ")}`;
      return bundle && parts.length > 0 ? loadImages(node, { bundle, parts }, { reason }) : [];
    }),
  }),
};

/** Reads every bundle that the hosts will need, so that a damaged one is refused before any of them changes. */
export const bundles: Resource = {
  name: "software",
  async observe(state, { supply }) {
    for (const bundle of bundlesInUse(state)) await supply.verified(bundle);
    return {};
  },
  diff: () => ({}),
};

const stageArtifacts = onHost<{ version: string; images: ImageRequest }>(
  "stage-artifacts",
  async (host, { version, images }, { supply }) => {
    const needs = imageNeedsOf(images, supply);
    await stageVersion(host, version, await needs.source(), (kubeadm) => provideImages(host, { ...needs, kubeadm }));
  },
);

/** Nothing restarts for a new version until every host has its programs and images. */
export const stagedVersions: Resource = {
  name: "software",
  diff(state) {
    const { version } = state.cluster.kubernetes;
    const lacking = reachedNodes(state).filter(
      (node) => hasJoined(node) && runsOtherVersion(node, version) && !node.facts.stagedVersions.includes(version),
    );
    return {
      changes: lacking.map((node) => {
        const dropped = droppedKubeletFlags(node.facts, version).map(
          (flag) => `its kubelet will lose --${flag}, which ${version} does not have`,
        );
        const reason = [`it needs the programs and images of ${version}`, ...dropped].join("; ");
        return stageArtifacts(node, { version, images: imageRequestOf(state, node) }, { reason });
      }),
    };
  },
};
