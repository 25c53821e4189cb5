import * as z from "zod";
import { parseCidr } from "./cidr.ts";
import { exactText, mapping, scalar, verbatim } from "./schema-parts.ts";
import { parseCount, parseGibibytes, parseName } from "./values.ts";

export const resourceName = exactText.refine((text) => text !== "", "this cannot be empty");
const count = scalar(parseCount);

export const openStackSchema = mapping({
  cloud: resourceName.optional().describe("In clouds.yaml. By default as openstacksdk chooses"),
  region: resourceName.optional(),
  count,
  flavor: resourceName.describe("A name or an id, as are the image, the networks and the groups"),
  image: resourceName.describe("It must run cloud-init"),
  bootVolume: mapping({
    sizeGiB: scalar(parseGibibytes),
    type: resourceName.optional().describe("A volume type's name or id. By default the cloud's"),
  })
    .optional()
    .describe("Boots from a new volume, which is deleted with the server"),
  network: resourceName.optional().describe("By default keeladm makes one"),
  floatingIPNetwork: resourceName.optional().describe("Gives each server a floating IP, at which SSH reaches it"),
  availabilityZones: z.array(resourceName).min(1).optional().describe("New servers are spread evenly over these"),
  availabilityZone: resourceName.optional().describe("The same as a list of one"),
  securityGroups: z.array(resourceName).default([]).describe("Your own, beside keeladm's"),
  allowFrom: z.array(scalar(parseCidr)).prefault(["0.0.0.0/0", "::/0"]).describe("Who may reach SSH and the API"),
});

export const providerSchema = mapping({
  name: scalar(parseName).describe("As a program has registered it with the library"),
  count,
  settings: verbatim,
});
