import * as z from "zod";
import { chartOverrides } from "../addons.ts";
import { BadValue } from "../addresses.ts";
import { quoted } from "../file-error.ts";
import { parseHostPath } from "../pool-files.ts";
import { boolean, mapping, scalar } from "../schema-parts.ts";
import { parseServiceAddresses } from "./service-addresses.ts";

/** What a reset deletes, and what a host empties as it starts. */
const impermanent =
  /^\/(etc\/kubernetes|var\/lib\/(etcd|kubelet|containerd|keeladm)|opt\/keeladm|(var\/)?run|tmp|proc|sys|dev)(\/|$)/;

function parseVolumesPath(text: string): string {
  const path = parseHostPath(text).replace(/\/$/, "");
  if (path === "") throw new BadValue("the root folder cannot hold volumes; name a folder such as /var/lib/volumes");
  if (impermanent.test(path))
    throw new BadValue(`volumes in ${quoted(path)} would not last; name a folder such as /var/lib/volumes`);
  return path;
}

const metrics = mapping({ enabled: boolean.prefault(true), ...chartOverrides });

const localStorage = mapping({
  path: scalar(parseVolumesPath).prefault("/var/lib/volumes").describe("The folder on each node that holds them"),
  ...chartOverrides,
});

const loadBalancer = mapping({
  addresses: z
    .array(scalar(parseServiceAddresses))
    .min(1)
    .max(256)
    .describe("Free addresses on the nodes' segment: ADDRESS, FIRST-LAST or a CIDR"),
  ...chartOverrides,
});

/** Under `spec`. */
export const workloadKeys = {
  metrics: z
    .union([boolean.transform((enabled) => metrics.parse({ enabled })), metrics])
    .optional()
    .describe("metrics-server, for kubectl top and autoscalers"),
  storage: mapping({
    local: z
      .union([boolean.transform((enabled) => (enabled ? localStorage.parse({}) : undefined)), localStorage])
      .optional()
      .describe("Volumes on the nodes' own disks, as the default StorageClass"),
  }).optional(),
};

/** Under `spec.network`. */
export const serviceKeys = {
  loadBalancer: loadBalancer.optional().describe("MetalLB in layer 2 mode, for Services of the type LoadBalancer"),
};
