import { messageOf } from "../../errors.ts";
import { isTree } from "../../spec/reading/tree.ts";
import { copyJson, difference, type Operation } from "./json-patch.ts";
import { encodePatch } from "./patch-encoding.ts";
import type { AdmissionContext, AdmissionPlugin } from "./plugin.ts";
import { isPod, type AdmittedPod } from "./pod.ts";

export interface Verdict {
  readonly uid: string;
  readonly result: "unchanged" | "patched" | "denied" | "undecodable";
  readonly message?: string;
  readonly patch?: readonly Operation[];
  readonly warnings?: readonly string[];
}

export interface Reviewer {
  readonly plugins: readonly AdmissionPlugin[];
  /** How long all of them may take for one pod. */
  readonly seconds: number;
  readonly onFailure: (plugin: string, namespace: string, message: string) => void;
}

export async function review(body: string, reviewer: Reviewer): Promise<Verdict> {
  const request = requestIn(body);
  if (typeof request === "string") return { uid: "", result: "undecodable", message: request };
  const { uid, operation, kind, subResource, object, namespace, dryRun } = request;
  const isOtherKind = isTree(kind) && (kind.kind !== "Pod" || Boolean(kind.group));
  if (operation !== "CREATE" || isOtherKind || subResource || !isPod(object)) return { uid, result: "unchanged" };

  const deadline = performance.now() + reviewer.seconds * 1000;
  const warnings: string[] = [];
  const context: AdmissionContext = {
    namespace: typeof namespace === "string" ? namespace : "",
    dryRun: dryRun === true,
    warn: (text) => void warnings.push(text),
  };
  // The API server's own bookkeeping is half of a pod, and would be copied and compared for each plugin.
  const { managedFields: _bookkeeping, ...metadata } = object.metadata;
  const original = { ...object, metadata };
  let pod: AdmittedPod = original;
  for (const plugin of reviewer.plugins) {
    try {
      const copy: AdmittedPod = copyJson(pod);
      const work = plugin.mutate(copy, context);
      if (work) await before(deadline, work);
      pod = copy;
    } catch (error) {
      const message = `${plugin.name}: ${messageOf(error)}`;
      reviewer.onFailure(plugin.name, context.namespace, message);
      if (plugin.onFailure !== "admit") return { uid, result: "denied", message, warnings };
      warnings.push(`skipped ${message}`.replace(/\p{Cc}/gu, " ").slice(0, 120));
    }
  }
  const patch = difference(original, pod);
  return patch.length > 0 ? { uid, result: "patched", patch, warnings } : { uid, result: "unchanged", warnings };
}

/** Returns the reason if there is none. It quotes nothing of the body, which may hold secrets. */
function requestIn(body: string): (Record<string, unknown> & { uid: string }) | string {
  let parsed: unknown;
  try {
    parsed = JSON.parse(body);
  } catch {
    return "cannot decode the review: it is not valid JSON";
  }
  if (!isTree(parsed) || !isTree(parsed.request)) return "cannot decode the review: it has no request";
  if (typeof parsed.request.uid !== "string") return "cannot decode the review: its request has no uid";
  return parsed.request as Record<string, unknown> & { uid: string };
}

function before(deadline: number, work: Promise<void>): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error("it took too long")), Math.max(0, deadline - performance.now()));
    void Promise.resolve(work)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}

const patchEnd = Buffer.from('"}}');

/** The AdmissionReview that carries a verdict. */
export function encodeVerdict({ uid, result, message, patch, warnings }: Verdict): Buffer {
  const response = JSON.stringify({
    uid,
    allowed: result === "patched" || result === "unchanged",
    status: message === undefined ? undefined : { code: 400, message },
    warnings: warnings?.length ? warnings : undefined,
  });
  const start = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":${response.slice(0, -1)}`;
  if (!patch) return Buffer.from(`${start}}}`);
  // Base64 needs no escaping, and is most of the answer.
  return Buffer.concat([Buffer.from(`${start},"patchType":"JSONPatch","patch":"`), ...encodePatch(patch), patchEnd]);
}
