import * as z from "zod";
import { UsageError } from "../../../errors.ts";
import { BadValue, isDnsLabel, isDnsName, parseIp } from "../../../spec/addresses.ts";
import { labelRule, parseGateway, parseSniHost } from "../../../spec/expose.ts";
import { quoted } from "../../../spec/file-error.ts";
import { parsedWith } from "../../../spec/schema-parts.ts";
import { parseLabelKey, parseLabelValue } from "../../../spec/values.ts";
import type { Exposure, Withdrawal } from "./exposure.ts";

const named = (what: string, isValid: (text: string) => boolean) =>
  z.string().refine(isValid, { error: ({ input }) => `${quoted(input)} is not ${what}` });

const parsed = <T>(parse: (text: string) => T) => z.string().transform(parsedWith(parse));

function parseClusterIp(text: string): string {
  if (/[/%]/.test(text)) throw new BadValue(`${quoted(text)} is not an IP address; write one with no prefix or zone`);
  return parseIp(text);
}

const namespaceName = named(`a namespace's name; ${labelRule}`, isDnsLabel);
const serviceFields = { service: named(`a Service's name; ${labelRule}`, isDnsLabel), namespace: namespaceName };
const hosts = z
  .array(parsed(parseSniHost))
  .transform((list) => [...new Set(list)])
  .refine((list) => list.length > 0, "name at least one host")
  .refine((list) => list.length <= 1024, "a route holds at most 1,024 hosts");

const istioSchema = z
  .strictObject({
    ...serviceFields,
    via: z.literal("istio"),
    hosts,
    gatewayNamespace: namespaceName.default("istio-ingress"),
    gatewayLabels: z
      .record(parsed(parseLabelKey), parsed(parseLabelValue))
      .refine((labels) => Object.keys(labels).length > 0, "with no label, every workload would be selected")
      .default(() => ({ istio: "ingressgateway" })),
    proxyClusterIP: parsed(parseClusterIp).optional(),
    namespaceUID: named("a UID", (text) => /^[\w-]+$/.test(text)).optional(),
    proxyFilterName: named("an object's name", isDnsName).optional(),
    proxyListener: z.boolean().default(false),
  })
  .refine(
    ({ proxyClusterIP, proxyFilterName, proxyListener }) => proxyClusterIP ?? !(proxyFilterName ?? proxyListener),
    "the PROXY listener and the filter's name need a proxy cluster IP",
  );
const gatewayApiSchema = z.strictObject({
  ...serviceFields,
  via: z.literal("gateway-api"),
  hosts,
  gateway: parsed(parseGateway),
});
const exposureSchema = z.discriminatedUnion("via", [istioSchema, gatewayApiSchema], "must be istio or gateway-api");
const withdrawalSchema = z.object({ ...serviceFields, via: z.enum(["istio", "gateway-api"]).optional() });

export type CheckedIstio = z.infer<typeof istioSchema>;
export type CheckedGatewayApi = z.infer<typeof gatewayApiSchema>;
/** Valid, with its defaults filled in and each value in its one spelling. */
export type CheckedExposure = CheckedIstio | CheckedGatewayApi;

export const checkExposure = (exposure: Exposure): CheckedExposure => check(exposure, exposureSchema);
export const checkWithdrawal = (withdrawal: Withdrawal): Withdrawal => check(withdrawal, withdrawalSchema);

function check<T>(input: unknown, schema: z.ZodType<T>): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const lines = result.error.issues.map((issue) => {
    const { message } = issue.code === "invalid_key" ? (issue.issues[0] ?? issue) : issue;
    // A message that quotes the value reads the same for a flag as for a field.
    return issue.path.length === 0 || message.startsWith('"') ? message : `${String(issue.path[0])}: ${message}`;
  });
  throw new UsageError(lines.join("\n"));
}
