import { BadValue } from "./addresses.ts";
import { dnsLabel } from "./expose.ts";
import { quoted } from "./file-error.ts";
import { exactText, mapping, path, scalar } from "./schema-parts.ts";
import { parseCount, parseGibibytes } from "./values.ts";

/** A control plane that runs as pods in another cluster. */
export interface Hosted {
  readonly kubeconfig: string;
  readonly context?: string | undefined;
  readonly namespace: string;
  /** With 0 the pods are stopped, and their volumes stay. */
  readonly replicas: number;
  readonly storageClass?: string | undefined;
  readonly volumeSizeGiB: number;
  readonly image?: string | undefined;
}

/** The most that etcd recommends. */
export const mostReplicas = 7;

function parseReplicas(text: string): number {
  if (parseCount(text) > mostReplicas) throw new BadValue(`etcd takes at most ${mostReplicas} replicas, not ${text}`);
  return parseCount(text);
}

const word = (what: string, pattern: RegExp): ReturnType<typeof scalar<string>> =>
  scalar((text) => {
    if (pattern.test(text)) return text;
    throw new BadValue(`${quoted(text)} is not ${what}`);
  });

export const hostedSchema = mapping({
  kubeconfig: path.describe("Of the hosting cluster"),
  context: exactText.optional(),
  namespace: dnsLabel.optional().describe("By default that of api.expose, or else this cluster's name"),
  replicas: scalar(parseReplicas)
    .prefault(3)
    .describe("Of etcd and of each component. 0 stops them, and keeps the data"),
  storageClass: word("a StorageClass's name", /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/)
    .optional()
    .describe("By default the hosting cluster's default"),
  volumeSizeGiB: scalar(parseGibibytes).prefault(10).describe("Of each etcd member's volume, and of the snapshots'"),
  image: word("an image's name", /^\w[\w./:@-]*$/)
    .optional()
    .describe("One with Node 20 or later, for the tunnel and the upkeep. By default node:24-slim"),
});
