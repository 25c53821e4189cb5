import { X509Certificate } from "node:crypto";
import * as z from "zod";
import { certificatesIn } from "../clients/kube/certificates.ts";
import { UsageError } from "../errors.ts";
import type { IncludedFiles } from "../kubeadm/hardening.ts";
import { toYaml } from "../kubeadm/node-configuration.ts";
import { checkFile, readUserFile } from "../spec/checked-file.ts";
import type { Cluster } from "../spec/cluster.ts";
import { limits } from "../spec/limits.ts";
import { readAtMost } from "../spec/read-input.ts";
import { resolvePath } from "../spec/references.ts";
import { boolean, mapping, verbatim } from "../spec/schema-parts.ts";
import { normalised } from "../spec/syntax.ts";
import type { Observed } from "./observed.ts";
import type { Problem } from "./problem.ts";

const texts = z.array(z.string()).optional();
const omissions = {
  omitStages: z.array(z.enum(["RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"])).optional(),
  omitManagedFields: boolean.optional(),
};

/** The API server passes over a key that it does not know. A rule with one misspelt would then match far more. */
const rule = mapping({
  level: z.enum(["None", "Metadata", "Request", "RequestResponse"]),
  users: texts,
  userGroups: texts,
  verbs: texts,
  resources: z.array(mapping({ group: z.string().optional(), resources: texts, resourceNames: texts })).optional(),
  namespaces: texts,
  nonResourceURLs: z.array(z.string().regex(/^(\*|\/[^*]*\*?)$/, "write a path, with * only at its end")).optional(),
  ...omissions,
}).refine(
  ({ nonResourceURLs, resources, namespaces }) => !nonResourceURLs?.length || !(resources ?? namespaces)?.length,
  {
    message: "a rule is either for resources or for nonResourceURLs",
  },
);

const auditPolicySchema = mapping({
  apiVersion: z.literal("audit.k8s.io/v1"),
  kind: z.literal("Policy"),
  metadata: verbatim.transform(() => undefined),
  rules: z.array(rule).min(1),
  ...omissions,
});

/** Each is written anew, so that neither a comment nor the way in which it was saved restarts an API server. */
export async function readIncludedFiles({ kubernetes: { audit, oidc }, directory }: Cluster): Promise<IncludedFiles> {
  const policyFile = typeof audit === "object" ? audit.policyFile : undefined;
  return {
    auditPolicy: policyFile && (await readAuditPolicy(resolvePath(policyFile, directory))),
    oidcCa: oidc?.caFile && (await readCertificates(resolvePath(oidc.caFile, directory))),
  };
}

export const includedProblems = ({ included = {} }: Pick<Observed, "included">): Problem[] =>
  "message" in included ? [included] : [];

async function readAuditPolicy(path: string): Promise<string> {
  return toYaml(checkFile(auditPolicySchema, await readUserFile(path), path).value);
}

/** A key that lies in the same file is left behind. */
export async function readCertificates(path: string): Promise<string> {
  const bytes = (await readAtMost(path, limits.fileBytes)) ?? Buffer.alloc(0);
  const blocks = certificatesIn(normalised(bytes.toString()));
  try {
    return (blocks.length > 0 ? blocks : [bytes]).map((block) => new X509Certificate(block).toString()).join("");
  } catch (cause) {
    throw new UsageError(`${path} is not a CA's certificate in PEM or DER, of at most 1 MiB`, { cause });
  }
}
