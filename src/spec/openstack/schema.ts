// What a cluster has in its OpenStack project beyond its servers.
import * as z from "zod";
import { chartOverrides } from "../addons.ts";
import { BadValue, parseIp } from "../addresses.ts";
import { familyOf, parseCidr } from "../cidr.ts";
import { quoted } from "../file-error.ts";
import { resourceName } from "../machine-sources.ts";
import { boolean, mapping, scalar, textMap } from "../schema-parts.ts";
import type { OwnNetwork } from "./settings.ts";

const onlyIpv4 =
  (parse: (text: string) => string) =>
  (text: string): string => {
    if (familyOf(text) === 4) return parse(text);
    throw new BadValue("keeladm makes only IPv4 networks; make this one yourself, and name it as each pool's network");
  };

function parseSettingName(text: string): string {
  if (/^[a-z][a-z\d-]*$/i.test(text)) return text;
  throw new BadValue(`${quoted(text)} is not a name in cloud.conf, which has letters, digits and dashes`);
}

function parseSetting(text: string): string {
  if (/\p{Cc}/u.test(text)) throw new BadValue("a value in cloud.conf is one line");
  return text;
}

const network = mapping({
  cidr: scalar(onlyIpv4(parseCidr)).prefault("192.168.40.0/21").describe("It cannot be changed later"),
  externalNetwork: resourceName
    .optional()
    .describe("Where its router leads. By default the cloud's only or default one"),
  dnsServers: z
    .array(scalar(onlyIpv4(parseIp)))
    .max(5)
    .default([])
    .describe("By default the cloud's"),
});

export const defaultNetwork: OwnNetwork = network.parse({});

const chart = z
  .union([boolean.transform((on) => (on ? { values: {} } : undefined)), mapping(chartOverrides)])
  .optional();

export const openStackSettingsSchema = mapping({
  network: network.optional().describe("Made, with its subnet and router, for pools that name no network"),
  cloudController: chart.describe("The cloud controller manager, for Services of the type LoadBalancer"),
  cinder: chart.describe("Cinder's CSI driver, as the StorageClass cinder"),
  cloudConfig: textMap(parseSettingName, textMap(parseSettingName, scalar(parseSetting))).describe(
    "Sections of the cloud.conf that these two read, merged over keeladm's",
  ),
});

export const octaviaSchema = mapping({
  floatingIPNetwork: resourceName.optional().describe("By default the router's, or else the control planes'"),
  provider: resourceName.optional().describe("Such as amphora or ovn. By default the cloud's"),
});
