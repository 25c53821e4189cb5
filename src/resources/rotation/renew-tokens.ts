import { setTimeout as sleep } from "node:timers/promises";
import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import type { Timeout } from "../../wait.ts";
import { restartKubelet } from "../kubelet/rewrite.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** The id of the last key for which its pods' tokens were renewed. */
    readonly renewedTokens?: string;
    /** A control plane's `sa.pub`. */
    readonly tokenKeys?: string;
  }
}

export const tokensProbe: Probe = {
  commands: {
    renewedTokens: printFile(nodePaths.renewedTokens),
    tokenKeys: printFile(kubeadmPaths.serviceAccountPublicKey),
  },
  parse: (text) => ({ renewedTokens: text("renewedTokens"), tokenKeys: text("tokenKeys") }),
};

// Only the header of each token leaves its file. Those of other names may be a user's own, in a projected Secret.
const headersScript = `
grep -sHoP '^eyJ[\\w-]+' /var/lib/kubelet/pods/*/volumes/kubernetes.io~projected/kube-api-access-*/token || true`;

/** The UIDs of the pods whose tokens another key has signed. */
export const podsWithOtherKeys = (headers: string, keyId: string): string[] =>
  lines(headers).flatMap((line) => {
    const [, pod = "", header = ""] = /\/pods\/([^/]+)\/.*:(.*)/.exec(line) ?? [];
    return Buffer.from(header, "base64url").toString().includes(`"${keyId}"`) ? [] : pod;
  });

/** Longer than the minute in which a kubelet comes round to each pod. */
const patienceMs = 90_000;

/**
 * A kubelet keeps a token for most of an hour, but asks for all of them anew as it starts. It gets none for a pod that is
 * ending or whose ServiceAccount is gone, so the wait ends once no more come. Returns a warning if any is left.
 */
export async function renewTokens(host: Host, keyId: string, timeout: Timeout): Promise<string | undefined> {
  await restartKubelet(host, timeout);
  let [left, renewedAt]: [string[], number] = [[], Date.now()];
  do {
    await sleep(500, undefined, { signal: timeout.signal });
    const stale = podsWithOtherKeys(await run(host, script(headersScript)), keyId);
    if (stale.length < left.length) renewedAt = Date.now();
    left = stale;
  } while (left.length > 0 && Date.now() - renewedAt < patienceMs);
  await writeFiles(host, [{ path: nodePaths.renewedTokens, content: keyId }]);
  return left.length > 0
    ? `the pods with these UIDs got no new token, and may be ending or lack their ServiceAccount: ${left.join(", ")}`
    : undefined;
}
