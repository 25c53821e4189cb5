import { parse } from "yaml";
import type { NodeSummary } from "../clients/kube/objects.ts";
import { KeeladmError } from "../errors.ts";
import { checkForKeeladm } from "../kubeadm/checks/settings.ts";
import { clusterConfiguration, versionOf, type ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { dialectOf, toFlags, type Argument } from "../kubeadm/dialect.ts";
import { differences, unsupportedSettings } from "../kubeadm/differences.ts";
import type { PackagedImages } from "../kubeadm/images.ts";
import { toYaml } from "../kubeadm/node-configuration.ts";
import { minorOf, oldestMinor } from "../kubeadm/versions.ts";
import { joinHostPort } from "../spec/addresses.ts";
import type { SshSettings } from "../spec/cluster.ts";
import { parseCluster } from "../spec/load.ts";
import { controlPlaneRole } from "../spec/resolve.ts";
import { formatTaint, isFlagName } from "../spec/values.ts";

/** What was read of a cluster that plain kubeadm made. */
export interface ForeignCluster {
  readonly name: string | undefined;
  readonly ssh: SshSettings;
  /** The address at which the user reached a control plane, and that host's own. */
  readonly entrance: { readonly address: string; readonly own: readonly string[] };
  readonly caCertHash: string;
  readonly configuration: ClusterConfiguration;
  readonly nodes: readonly NodeSummary[];
  readonly kubeProxyConfig: string | undefined;
  readonly daemonSets: readonly string[];
  readonly images: PackagedImages | undefined;
  readonly apiServerManifest: string;
}

export interface Adoption {
  /** The text of a cluster file. */
  readonly file: string;
  /** What the cluster has and the file cannot say. The file's first lines repeat it. */
  readonly notExpressed: readonly string[];
}

type Tree = Record<string, unknown>;

const at = (tree: unknown, path: string): unknown =>
  path.split(".").reduce((inner, key) => (inner as Tree | undefined)?.[key], tree);

/** The file for a cluster, such that applying it restarts nothing. */
export function describeCluster(found: ForeignCluster): Adoption {
  const { configuration, ssh } = found;
  const version = versionOf(configuration);
  if (configuration.apiVersion !== dialectOf(version).apiVersion || minorOf(version) < oldestMinor) {
    throw new KeeladmError(`this cluster runs ${version}, and keeladm manages 1.${oldestMinor} and later`, {
      hint: "Upgrade it with kubeadm first.",
    });
  }
  const unsupported = unsupportedSettings(configuration);
  if (unsupported.length > 0) throw new KeeladmError(unsupported.map(({ message }) => message).join("\n"));

  const component = (path: string): object | undefined => {
    const list = (at(configuration, `${path}.extraArgs`) ?? []) as Argument[];
    // The patch takes a name that the file's own key does not, such as one with an underscore.
    const plain = list.filter(({ name }) => isFlagName(name));
    return plain.length > 0 ? { extraArgs: toFlags(plain) } : undefined;
  };
  const ranges = (path: string): string[] | undefined => (at(configuration, path) as string | undefined)?.split(",");
  const endpoint = configuration.controlPlaneEndpoint;
  const sans = (at(configuration, "apiServer.certSANs") ?? []) as string[];
  const mode = (parse(found.kubeProxyConfig ?? "{}") as { mode?: string }).mode || "iptables";
  const jumpHost =
    ssh.jumpHost &&
    `${ssh.jumpHost.user ? `${ssh.jumpHost.user}@` : ""}${joinHostPort(ssh.jumpHost.address, ssh.jumpHost.port ?? 22).replace(/:22$/, "")}`;
  const spec = {
    adopted: { caCertHash: found.caCertHash },
    kubernetes: {
      version,
      apiServer: component("apiServer"),
      controllerManager: component("controllerManager"),
      scheduler: component("scheduler"),
      etcd: component("etcd.local"),
      kubeProxy: { enabled: found.kubeProxyConfig !== undefined, mode: mode === "nftables" ? mode : "iptables" },
    },
    ssh: { ...ssh, jumpHost },
    pools: poolsOf(found),
    network: {
      cni: "none",
      podCIDRs: ranges("networking.podSubnet"),
      serviceCIDRs: ranges("networking.serviceSubnet"),
    },
    api: { endpoint: endpoint?.startsWith("127.") ? undefined : endpoint, extraSANs: sans },
  };
  const name =
    found.name ??
    String(configuration.clusterName)
      .toLowerCase()
      .replace(/[^a-z0-9]+/g, "-")
      .slice(0, 40)
      .replace(/^-|-$/g, "");
  const render = (extra: object): string =>
    toYaml({ apiVersion: "keeladm/v1", kind: "Cluster", metadata: { name }, spec: { ...spec, ...extra } });

  const remainder = patchTowards(clusterConfiguration(parseCluster(render({})), found.images), configuration);
  const text = render(Object.keys(remainder).length > 0 ? { kubeadm: { clusterConfiguration: remainder } } : {});
  const obstacles = checkForKeeladm(parseCluster(text)).filter(({ warns }) => !warns);
  const notExpressed = [
    ...unexpressed(found, mode),
    ...obstacles.map(({ message }) => `This must change before keeladm applies the file: ${message}.`),
  ];
  const header = notExpressed.map((line) => `# ${line}\n`).join("");
  return { file: header + text, notExpressed };
}

/** The merge patch that makes the generated configuration say what the real one does. */
function patchTowards(generated: ClusterConfiguration, real: ClusterConfiguration): Tree {
  const patch: Tree = {};
  for (const { path } of differences(generated, real)) {
    const leaf = path.replace(/(\.extraArgs)\..*/, "$1");
    const keys = leaf.split(".");
    const parent = keys.slice(0, -1).reduce((tree, key) => (tree[key] ??= {}) as Tree, patch);
    const value = at(real, leaf) ?? null;
    // Flags are merged by name.
    parent[keys.at(-1) ?? ""] = leaf === path ? value : (value as Argument[]).filter(({ name }) => !isFlagName(name));
  }
  return patch;
}

const isKubernetesOwn = (key: string): boolean =>
  /^([\w.-]+\.)?(kubernetes|k8s)\.io\//.test(key) && !/^node-role\.kubernetes\.io\/(?!control-plane$)/.test(key);

/** Nodes with the same role, labels and taints share a pool. */
function poolsOf({ nodes, entrance }: ForeignCluster): object[] {
  const groups = new Map<string, { pool: { role: string }; hosts: object[] }>();
  for (const node of nodes.toSorted((a, b) => Number(b.controlPlane) - Number(a.controlPlane))) {
    const labels = Object.entries(node.labels).filter(([key]) => !isKubernetesOwn(key));
    const taints = node.taints.filter(({ key }) => !isKubernetesOwn(key)).map(formatTaint);
    const pool = {
      role: node.controlPlane ? "control-plane" : "worker",
      schedulable: node.controlPlane ? !node.taints.some(({ key }) => key === controlPlaneRole) : undefined,
      labels: labels.length > 0 ? Object.fromEntries(labels) : undefined,
      taints: taints.length > 0 ? taints : undefined,
    };
    const group = groups.get(JSON.stringify(pool)) ?? { pool, hosts: [] };
    groups.set(JSON.stringify(pool), group);
    const address =
      node.address && entrance.own.includes(node.address) ? entrance.address : (node.address ?? node.name);
    group.hosts.push({ address, name: node.name, privateAddress: address === node.address ? undefined : node.address });
  }
  const seen = new Map<string, number>();
  return [...groups.values()].map(({ pool, hosts }) => {
    const number = (seen.get(pool.role) ?? 0) + 1;
    seen.set(pool.role, number);
    return { name: `${pool.role.replace("-plane", "")}${number > 1 ? `-${number}` : ""}`, ...pool, hosts };
  });
}

/** Flags that kubeadm sets by itself. Any other in the manifest, and not in its configuration, was added by hand. */
const kubeadmsFlag =
  /^(advertise-address|allow-privileged|authorization-mode|client-ca-file|enable-admission-plugins|enable-bootstrap-token-auth|etcd-(cafile|certfile|keyfile|servers)|kubelet-(client-.*|preferred-address-types)|proxy-client-.*|requestheader-.*|secure-port|service-account-(issuer|key-file|signing-key-file)|service-cluster-ip-range|tls-(cert|private-key)-file)$/;

function unexpressed(
  { configuration, daemonSets, nodes, apiServerManifest }: ForeignCluster,
  proxyMode: string,
): string[] {
  const plugins = daemonSets.filter((name) =>
    /calico|cilium|flannel|weave|canal|antrea|kube-router|kindnet|ovn/.test(name),
  );
  const configured = ((at(configuration, "apiServer.extraArgs") ?? []) as Argument[]).map(({ name }) => name);
  const byHand = [...apiServerManifest.matchAll(/^ +- --([\w-]+)/gm)]
    .map(([, name = ""]) => name)
    .filter((name) => !kubeadmsFlag.test(name) && !configured.includes(name));
  const behind = nodes.filter((node) => node.version !== versionOf(configuration)).map(({ name }) => name);
  return [
    `The network plugin${plugins.length > 0 ? ` (${plugins.join(", ")})` : ""} stays as it is, and stays yours to run: cni is none.`,
    "The kubelets' and kube-proxy's settings stay in kubeadm's ConfigMaps, which new nodes and upgrades go on using.",
    ...(proxyMode === "ipvs" ? ["kube-proxy runs in ipvs mode, which the file cannot say. It is left so."] : []),
    ...(configuration.controlPlaneEndpoint
      ? []
      : ["The cluster has no controlPlaneEndpoint, so kubeadm cannot add a control plane to it."]),
    ...(byHand.length > 0
      ? [
          `The API server's manifest was edited by hand (${byHand.map((name) => `--${name}`).join(", ")}). Add that to the file, or its next change drops it.`,
        ]
      : []),
    ...(behind.length > 0
      ? [
          `The kubelets on ${behind.join(", ")} are not at ${versionOf(configuration)}, and the first apply would upgrade them.`,
        ]
      : []),
  ];
}
