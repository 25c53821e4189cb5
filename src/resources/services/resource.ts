import { usualCniFolder } from "../../artifacts/runtime-files.ts";
import { sha256 } from "../../clients/host/files.ts";
import { onHost } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { Gateway } from "../../kubeadm/hosted/gateway.ts";
import { memoized } from "../../memoized.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { pairsIn, type Probe } from "../../node/probes.ts";
import type { AgentConfig } from "../../node/records.ts";
import type { Cluster } from "../../spec/cluster.ts";
import { hasJoined, isReached, isUnseen, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { balancerNeed } from "../balancer/resource.ts";
import type { ContentsByPool } from "../files/resource.ts";
import { kernelSettings } from "../os/kernel.ts";
import { turnsSwapOff } from "../os/resource.ts";
import { imageRequestOf } from "../software/supply.ts";
import { changesTo, managedFiles, managedPaths, unitsOf, type NodeTraits, type Programs } from "./managed-files.ts";
import { prepareHost, type Preparation } from "./prepare.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    /** Of those of `managedPaths` that exist. */
    readonly fileHashes: Readonly<Record<string, string>>;
  }
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Set on a node that has joined by itself, if its cluster is exposed. */
    readonly exposure?: Gateway | undefined;
  }
}

export const servicesProbe: Probe = {
  commands: {
    // Early versions of the Rust coreutils stop at a file that is missing.
    hashes: `found=(); for path in ${managedPaths.join(" ")}; do [[ -e $path ]] && found+=("$path"); done
      ((\${#found[@]})) && sha256sum "\${found[@]}"`,
  },
  parse: (text) => ({
    fileHashes: Object.fromEntries(pairsIn(text("hashes"), /^(\w+) {2}(.*)$/gm).map(([hash, path]) => [path, hash])),
  }),
};

export interface DesiredServices extends Programs {
  readonly contents: ContentsByPool;
}

export const prepareNode = onHost<Preparation>("prepare-node", prepareHost);

export const bridgeEnforcesPolicies = ({ network }: Cluster): boolean =>
  network.cni.name === "bridge" && network.enforcePolicies;

export const approvalsOf = ({
  cluster: { kubernetes, network },
  safeguards,
}: ClusterState): AgentConfig["approves"] => ({
  serving: safeguards.verifyKubelets,
  hasCloudProvider: kubernetes.cloudProvider !== undefined,
  serviceCIDRs: network.serviceCIDRs,
});

function traitsOf(node: ReachedNode, state: ClusterState): NodeTraits {
  const [{ role, pool, facts }, { network }] = [node, state.cluster];
  const { cni, podCIDRs } = network;
  return {
    role,
    networks: isControlPlane(node) ? facts.networks : [],
    advertisedLink: facts.advertisedLink,
    turnsSwapOff: turnsSwapOff(node, facts),
    blocksMetadata: network.blockMetadata && (pool.openstack ?? pool.selfJoin) !== undefined,
    agent: {
      cni: cni.name,
      podCIDRs,
      policyPluginFolder: bridgeEnforcesPolicies(state.cluster)
        ? (facts.containerd?.cniFolder ?? usualCniFolder)
        : undefined,
      gateway: state.exposure,
      approves: isControlPlane(node) ? approvalsOf(state) : undefined,
    },
  };
}

/** Returns a function, since most of the files are the same on every node and are written and hashed only once. */
export function preparationsIn(
  state: ClusterState,
  { contents, ...programs }: DesiredServices,
): (node: ReachedNode) => Preparation {
  const { cluster, backends, gateway, authority = "" } = state;
  const hashOf = memoized<string, string>(sha256);
  const filesOf = memoized((traits: string) => managedFiles(cluster, JSON.parse(traits) as NodeTraits, programs));
  return (node) => {
    const { facts, name, pool, role, address = "" } = node;
    const files = filesOf(JSON.stringify(traitsOf(node, state)));
    const { stale, unwanted } = changesTo(files, facts.fileHashes, hashOf);
    const hooks = contents.get(pool.name)?.hooks ?? [];
    const names = { cluster: cluster.name, pool: pool.name, node: name, address };
    return {
      stale,
      unwanted,
      seed: balancerNeed(node, state) === "seed" ? { ca: authority, backends, gateway } : undefined,
      kernel: kernelSettings(cluster.network.podCIDRs, facts.advertisedLink),
      localHost: facts.localHost,
      activeUnits: facts.activeUnits,
      units: unitsOf(cluster, role),
      replacesAgent:
        hasJoined(node) &&
        [nodePaths.agent, nodePaths.agentConfig].every((path) => path in facts.fileHashes) &&
        stale.some(({ path }) => path === nodePaths.agent),
      beforeJoin: hasJoined(node) ? undefined : { hooks, names, images: imageRequestOf(state, node) },
    };
  };
}

export const unpreparedReason = "it needs its API balancer and its agent";

/** keeladm's own units and files on a node: the balancer, the agent, the snapshots' timer and the virtual IP. */
export const services = (desired: DesiredServices): Resource => ({
  name: "services",
  diff(state) {
    const preparationOf = preparationsIn(state, desired);
    // A broken node is prepared once it has been cleared.
    const candidates = state.listed.filter(({ membership }) => membership !== "broken" || state.unfounded);
    return {
      changes: candidates.flatMap((node) => {
        if (!isReached(node)) return isUnseen(node) ? prepareNode.expected(node, { reason: unpreparedReason }) : [];
        const preparation = preparationOf(node);
        const { seed, stale, unwanted, activeUnits } = preparation;
        if (restartsVirtualIp(node, preparation)) return [];
        const paths = [...stale.map(({ path }) => path), ...unwanted];
        const isUnserved = seed !== undefined || (!hasJoined(node) && !activeUnits.includes(units.balancer));
        if (!isUnserved && paths.length === 0) return [];
        const reason = isUnserved ? unpreparedReason : `out of date: ${paths.join(", ")}`;
        const losses = [
          ...(!state.cluster.api.loadBalancer?.keepalived && activeUnits.includes(units.virtualIp)
            ? ["gives up the virtual IP"]
            : []),
          ...(hasJoined(node) && newlyBlocksMetadata(node, preparation)
            ? ["closes the metadata service to its pods"]
            : []),
        ];
        return prepareNode(node, preparation, { reason: [reason, ...losses].join("; "), removes: losses.length > 0 });
      }),
    };
  },
});

const newlyBlocksMetadata = ({ facts }: ReachedNode, { stale }: Preparation): boolean =>
  !(nodePaths.metadataGuard in facts.fileHashes) && stale.some(({ path }) => path === nodePaths.metadataGuard);

export const runsKeepalived = (node: ReachedNode): boolean =>
  hasJoined(node) && node.facts.activeUnits.includes(units.virtualIp);

export const restartsVirtualIp = (node: ReachedNode, { stale }: Preparation): boolean =>
  runsKeepalived(node) && stale.some(({ unit }) => unit === units.virtualIp);
