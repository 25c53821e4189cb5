import { isIP } from "node:net";
import { UsageError } from "../errors.ts";
import { checkForKubeadm } from "../kubeadm/checks/settings.ts";
import { clusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import { initCommand, joinCommand } from "../kubeadm/commands.ts";
import { dialectOf } from "../kubeadm/dialect.ts";
import type { JoinInfo } from "../kubeadm/join-info.ts";
import {
  initConfiguration,
  joinConfiguration,
  kubeletPatchName,
  type NodeRegistration,
} from "../kubeadm/node-configuration.ts";
import { encryptionConfigPath, nodeLocalEndpoint, ports } from "../kubeadm/paths.ts";
import { minorOf, newestKnownMinor, oldestRenderedMinor } from "../kubeadm/versions.ts";
import { balancerFile } from "../resources/balancer/balancer.ts";
import { joinHostPort } from "../spec/addresses.ts";
import type { Cluster, ListedHost, Pool } from "../spec/cluster.ts";
import { formatProblem } from "../spec/file-error.ts";
import { refuse } from "../spec/reading/source.ts";
import { hostedOf, poolFor } from "../spec/resolve.ts";
import { isControlPlane } from "../state/observed.ts";

export interface RenderOptions {
  /** Put in the files and commands in place of the placeholders. */
  readonly secrets?: Omit<JoinInfo, "endpoint"> | undefined;
  /** kubeadm's `-v`. The default is 0. */
  readonly verbosity?: number | undefined;
}

export interface RenderedNode {
  readonly name: string;
  readonly step: "init" | "join-control-plane" | "join-worker";
  /** To be run as root, in the folder that holds the files. */
  readonly command: readonly string[];
  /** Their texts, by relative path. `kubeadm.yaml` is always there. */
  readonly files: Readonly<Record<string, string>>;
}

export interface Rendering {
  /** In the order in which to run them. */
  readonly nodes: readonly RenderedNode[];
  readonly warnings: readonly string[];
}

/** Of the right shape, so that kubeadm can check the files. No CA has this hash, so they cannot join anything. */
const placeholders: Required<Omit<JoinInfo, "endpoint">> = {
  token: "000000.0000000000000000",
  caCertHashes: [`sha256:${"0".repeat(64)}`],
  certificateKey: "0".repeat(64),
};

const [configName, patchesFolder] = ["kubeadm.yaml", "patches"];

/** The files and commands with which plain kubeadm makes the cluster, one node after another. It needs no network. */
export function render(cluster: Cluster, { secrets, verbosity = 0 }: RenderOptions = {}): Rendering {
  const { version, kubeProxy } = cluster.kubernetes;
  if (minorOf(version) < oldestRenderedMinor)
    throw new UsageError(`keeladm writes for kubeadm 1.${oldestRenderedMinor} and later, not ${version}`);
  if (hostedOf(cluster))
    throw new UsageError("no kubeadm runs for a hosted control plane, so there is nothing to write for it");
  const remarks = refuse(cluster, checkForKubeadm(cluster));
  const dialect = dialectOf(version);
  const configuration = clusterConfiguration(cluster, undefined);
  const hosts = hostsOf(cluster);
  const controlPlanes = hosts.filter(({ pool }) => isControlPlane(pool)).map(({ reachedAt }) => reachedAt);
  if (controlPlanes.length === 0)
    throw new UsageError("no control plane is listed, and a provider's machines have no address until they are made");
  const endpoint = configuration.controlPlaneEndpoint;
  const balancer = endpoint === nodeLocalEndpoint && { "haproxy.cfg": balancerFile(controlPlanes).content };
  const firstApi = joinHostPort(controlPlanes[0] ?? "", ports.api);

  const nodes = hosts.map(({ name, given, pool, reachedAt }, index): RenderedNode => {
    const patched = dialect.has("kubeletPatches") && Object.keys(pool.kubelet.configuration).length > 0;
    const registration: NodeRegistration = {
      name: given,
      role: pool.role,
      address: isIP(reachedAt) ? reachedAt : undefined,
      taints: pool.taints,
      kubelet: pool.kubelet,
      localHost: false,
      patchesFolder: patched ? patchesFolder : undefined,
      timeoutSeconds: cluster.timeouts.component,
    };
    const info = { ...placeholders, ...secrets, endpoint: isControlPlane(pool) ? firstApi : (endpoint ?? firstApi) };
    const [config, command] =
      index === 0
        ? [
            initConfiguration(cluster, configuration, registration, "2h"),
            initCommand(dialect, configName, kubeProxy.enabled),
          ]
        : [joinConfiguration(version, registration, info), joinCommand(dialect, configName, pool.role, info)];
    return {
      name,
      step: index === 0 ? "init" : `join-${pool.role}`,
      command: [...command, "-v", String(verbosity)],
      files: {
        [configName]: config,
        ...balancer,
        ...(patched && { [`${patchesFolder}/${kubeletPatchName}`]: JSON.stringify(pool.kubelet.configuration) }),
      },
    };
  });
  return { nodes, warnings: [...remarks.map(formatProblem), ...warningsFor(cluster)] };
}

interface NamedHost {
  readonly name: string;
  /** The name that the file gives it. */
  readonly given: string | undefined;
  readonly pool: Pool;
  readonly reachedAt: string;
}

/** Control planes first. With no network a host's own name is unknown, so its address stands in. */
function hostsOf({ pools }: Cluster): NamedHost[] {
  const hosts = [...pools.filter(isControlPlane), ...pools.filter((pool) => !isControlPlane(pool))].flatMap((pool) =>
    (pool.hosts ?? localHostsOf(pool)).map(({ name, address, privateAddress, ...own }) => ({
      name: name ?? address.toLowerCase(),
      given: name,
      pool: poolFor(pool, own),
      reachedAt: privateAddress ?? address,
    })),
  );
  const seen = new Set<string>();
  for (const { name } of hosts) {
    if (seen.has(name))
      throw new UsageError(`several hosts would be rendered as ${name}`, {
        hint: "Write {address: …, name: …, privateAddress: …} for each in the file.",
      });
    seen.add(name);
  }
  return hosts;
}

const localHostsOf = ({ name, local }: Pool): ListedHost[] =>
  Array.from({ length: local?.count ?? 0 }, (_, index) => ({ address: `${name}-${index + 1}`, ssh: {} }));

function* warningsFor({ kubernetes, pools }: Cluster): Generator<string> {
  const { version, kubeProxy, encryptSecrets } = kubernetes;
  const { has, apiVersion } = dialectOf(version);
  if (minorOf(version) > newestKnownMinor)
    yield `Kubernetes ${version} is newer than keeladm knows; these files use ${apiVersion}, as for 1.${newestKnownMinor}`;
  if (!has("certificateKey"))
    yield "kubeadm 1.14 joins by flags and reads no file, so joined nodes get no name, address, taint or kubelet flag from it";
  if (!kubeProxy.enabled && !has("skipKubeProxy"))
    yield "kubeadm installs kube-proxy before 1.16; delete its DaemonSet, and each node's KUBE iptables rules";
  if (encryptSecrets)
    yield `encryptSecrets needs the same EncryptionConfiguration in ${encryptionConfigPath} on every control plane`;
  for (const key of ["audit", "verifyKubelets", "cis", "oidc", "podSecurity"] as const)
    if (kubernetes[key]) yield `kubernetes.${key} is left out: set its flags under extraArgs`;
  for (const { name, kubelet, labels, files, hooks, nodeInterface, hosts, local } of pools) {
    if (!hosts && !local) {
      yield `the pool ${name} is left out: the file does not list its machines`;
      continue;
    }
    if (files.length + hooks.beforeJoin.length > 0) yield `the files and hooks of pool ${name} are left out`;
    if (nodeInterface) yield `the nodeInterface of pool ${name} is left out: give each host a privateAddress`;
    if (Object.keys(kubelet.configuration).length > 0 && !has("kubeletPatches"))
      yield `the kubelet.configuration of pool ${name} is left out: kubeadm can set it for one node only from 1.25`;
    if ([labels, ...(hosts ?? []).map((host) => host.labels ?? {})].some((each) => Object.keys(each).length > 0))
      yield `the labels of pool ${name} are left out: set them with kubectl label`;
  }
}
