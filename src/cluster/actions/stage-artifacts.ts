import { streamOf } from "../../artifacts/bundle-file.ts";
import { loadExtraImage, provideImages } from "../../resources/runtime/images.ts";
import { stageVersion } from "../../resources/software/programs.ts";
import { bundleFor, unsentImages } from "../planner/software.ts";
import { imageNeedsOf, targetOf, type ActionContext } from "./context.ts";

export async function stageArtifacts(context: ActionContext): Promise<void> {
  const { node, host } = await targetOf(context);
  const needs = imageNeedsOf(context, node);
  await stageVersion(host, context.situation.cluster.kubernetes.version, await needs.source(), (kubeadm) =>
    provideImages(host, { ...needs, kubeadm }),
  );
}

export async function loadImages(context: ActionContext): Promise<void> {
  const { facts, host } = await targetOf(context);
  const bundle = bundleFor(context.situation, facts);
  if (!bundle) throw new Error(`load-images was planned for ${context.action.node}, which has no bundle`);
  for (const part of unsentImages(context.situation, facts))
    await loadExtraImage(host, streamOf(bundle, part), part.sha256);
}
