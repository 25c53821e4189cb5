import { isIP } from "node:net";
import * as z from "zod";
import { BadValue, isDnsLabel, isDnsName } from "./addresses.ts";
import { quoted } from "./file-error.ts";
import { exactText, mapping, path, scalar, textMap } from "./schema-parts.ts";
import { parseLabelKey, parseLabelValue } from "./values.ts";

export interface GatewayReference {
  readonly namespace: string;
  readonly name: string;
  readonly sectionName?: string | undefined;
}

export const labelRule = "use at most 63 lower-case letters, digits and inner hyphens";

export function parseSniHost(text: string): string {
  const host = text.toLowerCase();
  if (isIP(host.replace(/^\[|\]$/g, "")) || /(^|\.)\d+$/.test(host))
    throw new BadValue(`${quoted(text)} is an address, and SNI carries only names; use a DNS name`);
  if (host.length > 253 || !isDnsName(host.replace(/^\*\./, ""))) {
    throw new BadValue(
      `${quoted(text)} is not a host name; write one as api.example.com or *.example.com, with no scheme, port or final dot`,
    );
  }
  return host;
}

export function parseGateway(text: string): GatewayReference {
  const [namespace = "", name = "", ...section] = text.split("/");
  if (!isDnsLabel(namespace) || section.length > 1 || ![name, ...section].every(isDnsName))
    throw new BadValue(`${quoted(text)} is not a Gateway; write NAMESPACE/NAME or NAMESPACE/NAME/LISTENER`);
  return { namespace, name, ...(section[0] === undefined ? {} : { sectionName: section[0] }) };
}

export const dnsLabel = scalar((text) => {
  if (isDnsLabel(text)) return text;
  throw new BadValue(`${quoted(text)} is not a name; ${labelRule}`);
});

export const exposeSchema = mapping({
  via: z.enum(["gateway-api", "istio"]),
  hosts: z.array(scalar(parseSniHost)).min(1).max(1024).describe("The names by which clients reach this cluster"),
  kubeconfig: path.optional().describe("Of the edge cluster, where the gateway runs. A hosted cluster needs none"),
  context: exactText.optional(),
  namespace: dnsLabel
    .optional()
    .describe("In the edge cluster, for the route and its Service. A hosted cluster needs none"),
  service: dnsLabel.optional().describe("By default this cluster's name"),
  gateway: scalar((text) => Object.values(parseGateway(text)).join("/"))
    .optional()
    .describe("For gateway-api: NAMESPACE/NAME[/LISTENER]"),
  gatewayNamespace: dnsLabel.optional().describe("For istio: where the gateway's pods run"),
  gatewayLabels: textMap(parseLabelKey, scalar(parseLabelValue)).describe("For istio: the labels of those pods"),
})
  .refine(({ via, gateway }) => (via === "gateway-api") === (gateway !== undefined), {
    message: "gateway goes with via: gateway-api, which needs it",
  })
  .refine(
    ({ via, gatewayNamespace, gatewayLabels }) =>
      via === "istio" || !(gatewayNamespace ?? Object.keys(gatewayLabels)[0]),
    {
      message: "gatewayNamespace and gatewayLabels go with via: istio",
    },
  )
  .refine(({ hosts }) => hosts.some((host) => !host.startsWith("*")), {
    message: "one of the hosts must have no wildcard, for kubeconfigs to dial",
  });
