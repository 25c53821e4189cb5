import { writeFiles } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { lines, run } from "../../clients/host/run.ts";
import { nodePaths } from "../../node/paths.ts";
import { printFile, type Probe } from "../../node/probes.ts";
import { waitUntilClear, type Timeout } from "../../wait.ts";
import { restartKubelet } from "../kubelet/rewrite.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** The id of the last key for which its pods' tokens were renewed. */
    readonly renewedTokens?: string;
  }
}

export const tokensProbe: Probe = {
  commands: { renewedTokens: printFile(nodePaths.renewedTokens) },
  parse: (text) => ({ renewedTokens: text("renewedTokens") }),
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

/** A kubelet keeps a token for most of an hour, but asks for all of them anew as it starts. */
export async function renewTokens(host: Host, keyId: string, timeout: Timeout): Promise<void> {
  await restartKubelet(host, timeout);
  const stale = async (): Promise<string | undefined> => {
    const [pod] = podsWithOtherKeys(await run(host, script(headersScript)), keyId);
    return pod && `the pod with the UID ${pod} still has its old one`;
  };
  await waitUntilClear(stale, { ...timeout, what: "the kubelet to renew its pods' tokens", intervalMs: 500 });
  await writeFiles(host, [{ path: nodePaths.renewedTokens, content: keyId }]);
}
