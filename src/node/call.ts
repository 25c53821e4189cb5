// How a node that has no SSH learns where the control planes are after a restore. A control plane connects to its kubelet's
// port. That proves nothing, and only gives the agent an address to ask: it believes an API server with the cluster's CA,
// and only if that has this annotation on its Node, which no other node can write.
import { isPlainAddress } from "../spec/cidr.ts";
import { decodeRecord } from "../stored.ts";
import { noticeIn, type GenerationNotice } from "./generation.ts";

/** It is there only while a run calls the node. */
export const callAnnotation = "keeladm/control-planes";

export interface Call extends GenerationNotice {
  /** Empty if the control plane is hosted, and so is where the node has asked: behind its gateway. */
  readonly addresses: readonly string[];
}

/** `known` is the generation that the node has been told of. It never goes back to an earlier one. */
export function callIn(text: string | undefined, known: number): Call | undefined {
  const notice = noticeIn(text ?? "");
  if (!text || !notice || notice.generation < known) return undefined;
  const { addresses } = decodeRecord<{ addresses?: unknown }>(text, "the call");
  const isAddress = (each: unknown): each is string => typeof each === "string" && isPlainAddress(each);
  return Array.isArray(addresses) && addresses.every(isAddress) ? { ...notice, addresses } : undefined;
}
