import * as z from "zod";
import { addonSchema, cniSchema } from "./addons.ts";
import * as addresses from "./addresses.ts";
import { artifactsSchema } from "./artifacts.ts";
import { parseCidr } from "./cidr.ts";
import { exposeSchema } from "./expose.ts";
import { hardeningKeys } from "./hardening.ts";
import { hostedSchema } from "./hosted.ts";
import { openStackSchema, providerSchema } from "./machine-sources.ts";
import { octaviaSchema, openStackSettingsSchema } from "./openstack/schema.ts";
import { parseHostPath, poolFileSchema } from "./pool-files.ts";
import { backupsSchema } from "./backups.ts";
import { runtimeSchema } from "./runtime.ts";
import { boolean, exactText, mapping, path, scalar, secret, textMap, verbatim } from "./schema-parts.ts";
import * as values from "./values.ts";
import { serviceKeys, workloadKeys } from "./workloads/schema.ts";

const jumpHost = z.union([
  scalar(addresses.parseDestination),
  mapping({ address: scalar(addresses.parseDestination), identityFile: path.optional() }).transform(
    ({ address, ...rest }) => ({ ...address, ...rest }),
  ),
]);

const ssh = mapping({
  user: scalar(addresses.parseUser).optional().describe("root, or a user with sudo"),
  port: scalar(addresses.parsePort).optional().describe("By default 22"),
  identityFile: path.optional().describe("The private key"),
  password: secret.optional().describe("For a login that takes no key"),
  sudoPassword: secret.optional().describe("By default the login's password. Failing that, a terminal asks for it"),
  jumpHost: jumpHost.optional().describe("[user@]host[:port] of a bastion"),
  knownHostsFile: path.optional().describe("In place of OpenSSH's own"),
  configFile: path.optional().describe("An ssh_config to read in place of ~/.ssh/config"),
  hostKeys: z.enum(["accept-new", "strict"]).optional().describe("Whether an unknown host key is accepted"),
}).describe("What is left out comes from ~/.ssh/config");

const labels = textMap(values.parseLabelKey, scalar(values.parseLabelValue));
const taints = z.array(scalar(values.parseTaint));

/** A list of one is that value, so that the two ways to write it make no difference to a node. */
function flagValue(value: z.ZodType<string>): z.ZodType<string | string[]> {
  const list = z.array(value).min(1);
  return z.union([value, list.transform((items) => (items.length > 1 ? items : items.join()))]);
}

const flagsDescription = "Flags, without their dashes. A list repeats one";
const extraArgs = textMap(values.parseFlagName, flagValue(exactText)).describe(flagsDescription);

const kubelet = mapping({
  extraArgs: textMap(values.parseFlagName, flagValue(scalar(values.parseKubeletFlagValue)).optional()).describe(
    flagsDescription,
  ),
  configuration: verbatim.describe("Fields of a KubeletConfiguration"),
}).prefault({});

const host = z.union([
  scalar(addresses.parseHostRange).transform((address) => ({ address })),
  mapping({
    address: scalar(addresses.parseDestination).transform((destination) => ({ ...destination, count: 1 })),
    name: scalar(values.parseNodeName).optional().describe("The node's name; by default the host name"),
    privateAddress: scalar(addresses.parseIp).optional().describe("The address at which other nodes reach this one"),
    hostKey: scalar(values.parseHostKey).optional().describe("Its public key, in place of known_hosts"),
    labels: labels.unwrap().optional().describe("Merged over the pool's"),
    taints: taints.optional().describe("Beside the pool's. One of the same key and effect replaces the pool's"),
    ssh: ssh.optional(),
  }),
]);

const pool = mapping({
  name: scalar(values.parseName),
  role: z.enum(["control-plane", "worker"]),
  schedulable: boolean.optional().describe("Whether control planes run ordinary pods; by default only with no workers"),
  labels: labels.describe("keeladm removes only those that it set"),
  taints: taints.default([]).describe("KEY[=VALUE]:EFFECT"),
  nodeInterface: scalar(values.parseInterfaceName).optional().describe("The link on which nodes reach each other"),
  maxUnavailable: scalar(values.parseMaxUnavailable)
    .optional()
    .describe("How many of its workers may be out of service at once: a number, or a percentage"),
  files: z.array(poolFileSchema).default([]).describe("Kept on each host"),
  hooks: mapping({
    beforeJoin: z.array(path).default([]).describe("Scripts that run as root on a host before it joins"),
  }).prefault({}),
  kubelet,
  runtime: runtimeSchema,
  ssh: ssh.optional(),
  hosts: z.array(host).optional().describe("[user@]host[:port], an ssh_config alias, or FIRST-LAST"),
  local: mapping({
    count: scalar(values.parseCount),
    routeOut: boolean.prefault(false).describe("Lets the hosts reach what this machine reaches"),
    vm: boolean.prefault(false).describe("Virtual machines, each with its own kernel, in place of containers"),
  })
    .optional()
    .describe("Hosts on this Linux machine"),
  openstack: openStackSchema.optional().describe("Servers that keeladm makes"),
  provider: providerSchema.optional().describe("Machines from a provider of your own"),
  hosted: hostedSchema.optional().describe("Control planes as pods in another cluster, behind api.expose"),
  selfJoin: mapping({}).optional().describe("Machines that start with `keeladm user-data`"),
});

const volume = mapping({
  name: scalar(values.parseName),
  hostPath: scalar(parseHostPath),
  mountPath: scalar(parseHostPath),
  readOnly: boolean.optional(),
  pathType: z.enum(["DirectoryOrCreate", "Directory", "FileOrCreate", "File", "Socket"]).optional(),
});

const component = mapping({
  extraArgs,
  extraVolumes: z.array(volume).default([]).describe("Host paths for the component's pod"),
}).prefault({});

const cidrs = z.array(scalar(parseCidr)).min(1).max(2).optional().describe("One range, or an IPv4 and an IPv6 one");

const keepalived = mapping({
  addresses: z.array(scalar(addresses.parseIp)).min(1).max(8).describe("Free addresses on the control planes' segment"),
  routerId: scalar(values.parseRouterId).optional().describe("VRRP's id, where another router has the usual one"),
});

export const fileSchema = mapping({
  $schema: z.string().optional().describe("Read by editors, and ignored by keeladm"),
  apiVersion: z.literal("keeladm/v1"),
  kind: z.literal("Cluster"),
  metadata: mapping({ name: scalar(values.parseName).describe("It cannot be changed later") }),
  spec: mapping({
    kubernetes: mapping({
      version: scalar(values.parseVersion).describe(`All three numbers, as ${values.defaultKubernetesVersion}`),
      apiServer: component,
      controllerManager: component,
      scheduler: component,
      etcd: mapping({ extraArgs }).prefault({}),
      kubeProxy: mapping({
        enabled: boolean.optional().describe("By default true, except with Cilium"),
        mode: z.enum(["nftables", "iptables"]).default("nftables"),
      }).prefault({}),
      cloudProvider: z.literal("external").optional().describe("Leaves new nodes to a cloud controller manager"),
      ...hardeningKeys,
    }),
    kubelet: kubelet.describe("In all pools. A pool's own is merged over it"),
    runtime: runtimeSchema.describe("containerd, in all pools. A pool's own is merged over it"),
    ssh: ssh.default({}),
    pools: z.array(pool).describe("Each has one of hosts, local, openstack, provider, selfJoin and hosted"),
    network: mapping({
      cni: cniSchema,
      podCIDRs: cidrs,
      serviceCIDRs: cidrs,
      enforcePolicies: boolean.prefault(true).describe("Whether bridge and Flannel enforce NetworkPolicy"),
      blockMetadata: boolean
        .prefault(true)
        .describe("Keeps pods from the cloud's metadata service, in openstack and selfJoin pools"),
      ...serviceKeys,
    }).prefault({}),
    ...workloadKeys,
    openstack: openStackSettingsSchema.optional(),
    api: mapping({
      endpoint: scalar(addresses.parseEndpoint).optional().describe("What people's kubeconfigs dial"),
      extraSANs: z
        .array(scalar(addresses.parseCertificateName))
        .default([])
        .describe("More names and addresses for the API's certificate"),
      loadBalancer: mapping({
        keepalived: keepalived.optional().describe("A virtual IP on the control planes"),
        octavia: octaviaSchema.optional().describe("A load balancer in OpenStack"),
      })
        .optional()
        .describe("One address for all control planes"),
      expose: exposeSchema.optional().describe("Routes host names to this cluster, through a gateway in another"),
    }).prefault({}),
    os: mapping({
      selinux: z.literal("permissive").optional().describe("Lets keeladm take SELinux out of enforcing mode"),
      firewall: z.enum(["manage", "leave"]).default("manage").describe("Whether a host's firewall is opened"),
    }).prefault({}),
    timeouts: mapping({
      component: scalar(values.parseDuration)
        .prefault("3m")
        .describe("For a component, a kubelet or a node to become healthy"),
      drain: scalar(values.parseDuration).prefault("5m").describe("For a node's pods to leave"),
    }).prefault({}),
    artifacts: artifactsSchema,
    kubeadm: mapping({
      clusterConfiguration: verbatim.describe(
        "A JSON Merge Patch for kubeadm's ClusterConfiguration. Flags and volumes are merged by name",
      ),
      kubeProxyConfiguration: verbatim.describe("A JSON Merge Patch for the KubeProxyConfiguration"),
    }).prefault({}),
    addons: z.array(addonSchema).default([]).describe("Installed in this order"),
    backups: backupsSchema,
    fakeTime: mapping({ enabled: boolean.prefault(false).describe("Installs the fake-time webhook") }).prefault({}),
    adopted: mapping({ caCertHash: scalar(values.parseCaCertHash) })
      .optional()
      .describe("Written by `keeladm adopt`"),
  }),
});

export type ClusterFile = z.output<typeof fileSchema>;
export type PoolEntry = ClusterFile["spec"]["pools"][number];
