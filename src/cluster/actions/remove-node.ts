import { drain, uncordon } from "../../clients/kube/drain.ts";
import { nodePath } from "../../clients/kube/objects.ts";
import { fence } from "../../resources/etcd/fence.ts";
import * as reset from "../../resources/membership/reset.ts";
import { deleteEntry } from "../../state/inventory.ts";
import { apiOf, nodeOf, type ActionContext } from "./context.ts";

// The steps that take a node out of service, each of them one call.

export async function drainNode(context: ActionContext): Promise<void> {
  await drain(await apiOf(context), nodeOf(context).name, context.drain);
}

export async function uncordonNode(context: ActionContext): Promise<void> {
  await uncordon(await apiOf(context), nodeOf(context).name);
}

export async function clearNode(context: ActionContext): Promise<void> {
  await reset.clearNode(await context.session.host(nodeOf(context)));
}

export async function resetHost(context: ActionContext): Promise<void> {
  await reset.resetNode(await context.session.host(nodeOf(context)));
}

export async function fenceNode(context: ActionContext): Promise<void> {
  await fence(await context.session.host(nodeOf(context)));
}

export async function deleteNode(context: ActionContext): Promise<void> {
  await context.session.machines.delete(nodeOf(context).name);
  await forgetNode(context);
}

export async function forgetNode(context: ActionContext): Promise<void> {
  const [api, { name }] = [await apiOf(context), nodeOf(context)];
  await api.delete(nodePath(name));
  await deleteEntry(api, name);
}
