import * as z from "zod";
import { BadValue, isDnsLabel } from "./addresses.ts";
import { quoted } from "./file-error.ts";
import { boolean, exactText, mapping, path, scalar } from "./schema-parts.ts";

/** A token's `iss` must equal it, so a slash at its end stays. */
function parseIssuer(text: string): string {
  if (/^https:\/\/[^\s@"\\?#]+$/.test(text) && URL.canParse(text)) return text;
  throw new BadValue("write the issuer's https URL, with no login, query or fragment");
}

function parseWord(text: string): string {
  if (/^[^\s\p{Cc}]+$/u.test(text)) return text;
  throw new BadValue(`${quoted(text)} is empty or has a space in it`);
}

function parseNamespace(text: string): string {
  if (isDnsLabel(text)) return text;
  throw new BadValue(`${quoted(text)} is not the name of a namespace`);
}

const word = scalar(parseWord);
const prefix = exactText.refine((text) => !/\p{Cc}/u.test(text), "a prefix is one line of text");

const oidc = mapping({
  issuer: scalar(parseIssuer).describe("As its tokens have it"),
  clientID: word.describe("The audience that a token must have"),
  usernameClaim: word.optional().describe("By default sub"),
  usernamePrefix: prefix.optional().describe("By default none for the claim email, and else the issuer and #"),
  groupsClaim: word.optional(),
  groupsPrefix: prefix.prefault("oidc:").describe("Keeps the issuer's groups apart from system:masters"),
  caFile: path.optional().describe("The certificate of a private CA"),
});

const podSecurity = mapping({
  enforce: z.enum(["privileged", "baseline", "restricted"]).describe("In namespaces that have no label of their own"),
  exempt: z.array(scalar(parseNamespace)).default([]).describe("Namespaces, beside kube-system and keeladm's own"),
});

const inherited = "By default on in a new cluster, and as it is in a running one";

/** Under `spec.kubernetes`. */
export const hardeningKeys = {
  encryptSecrets: boolean.optional().describe(`Encrypts Secrets in etcd. ${inherited}`),
  audit: z
    .union([boolean, mapping({ policyFile: path.optional().describe("An audit Policy, in place of keeladm's") })])
    .optional()
    .describe(`Keeps an audit log on each control plane. ${inherited}`),
  verifyKubelets: boolean.optional().describe(`The API server checks the kubelets' certificates. ${inherited}`),
  cis: boolean.optional().describe(`The CIS Kubernetes Benchmark's other flags. ${inherited}`),
  oidc: oidc.optional().describe("Accepts an OpenID Connect issuer's tokens"),
  podSecurity: podSecurity.optional().describe("The Pod Security Standard that the cluster enforces"),
};

export type Hardening = Readonly<z.output<z.ZodObject<typeof hardeningKeys>>>;
export type Oidc = NonNullable<Hardening["oidc"]>;

/** The API server's flags that each key sets, and that the file therefore cannot set beside it. */
export const flagsOfKeys = {
  encryptSecrets: ["encryption-provider-config"],
  audit: ["audit-policy-file"],
  verifyKubelets: ["kubelet-certificate-authority"],
  oidc: ["authentication-config", "oidc-issuer-url", "oidc-client-id", "oidc-ca-file"],
  podSecurity: ["admission-control-config-file"],
} as const satisfies Partial<Record<keyof Hardening, readonly string[]>>;
