import { sign, verify } from "node:crypto";
import { publicKeysIn } from "../clients/kube/certificates.ts";
import { decodeRecord } from "../stored.ts";

/**
 * Says that the cluster's etcd has been recovered or restored. It is signed with the service accounts' key, which only
 * control planes have, so it can be taken from anyone.
 */
export interface GenerationNotice {
  readonly generation: number;
  readonly signature: string;
}

/** The ConfigMap in kube-system that holds the notice, and its key. */
export const noticeObject = { name: "keeladm-generation", key: "record.json" } as const;

const signedText = (generation: number): Buffer => Buffer.from(`keeladm: etcd is in its generation ${generation}`);

export function signNotice(generation: number, privateKey: string): GenerationNotice {
  return { generation, signature: sign("sha256", signedText(generation), privateKey).toString("base64") };
}

/** There are two keys in the middle of a rotation, and the other side may have signed with either. */
export function isAuthentic({ generation, signature }: GenerationNotice, publicKeys: string): boolean {
  return publicKeysIn(publicKeys).some((key) =>
    verify("sha256", signedText(generation), key, Buffer.from(signature, "base64")),
  );
}

/** A worker may have written anything. */
export function noticeIn(text: string): GenerationNotice | undefined {
  try {
    const { generation, signature } = decodeRecord<GenerationNotice>(text, "the notice");
    const isSound = Number.isInteger(generation) && generation < 2 ** 40 && typeof signature === "string";
    return isSound ? { generation, signature } : undefined;
  } catch {
    return undefined;
  }
}

/** The time in seconds, so that it also outranks a recovery that came after the backup, and of which no host is left to tell. */
export function nextGeneration(known: readonly number[], now: number): number {
  return known.reduce((next, generation) => Math.max(next, generation + 1), Math.floor(now / 1000));
}
