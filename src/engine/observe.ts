import pLimit from "p-limit";
import { parse } from "yaml";
import type { EtcdMember } from "../clients/etcd/client.ts";
import { hasQuorum } from "../clients/etcd/quorum.ts";
import type { KubeClient } from "../clients/kube/client.ts";
import { nodesPath, summariseNode, systemPath, type ConfigMap } from "../clients/kube/objects.ts";
import { ConnectionError } from "../clients/ssh/errors.ts";
import { KeeladmError, messageOf, RefusedError, UsageError } from "../errors.ts";
import type { ClusterConfiguration } from "../kubeadm/cluster-configuration.ts";
import type { Machine } from "../providers/machine.ts";
import { departedMachines, identifyDeparted, identifyListed, type Probed } from "../state/identify.ts";
import { readInventory } from "../state/inventory.ts";
import { newestGeneration, stateOf } from "../state/node-state.ts";
import { isControlPlane, type Observed, type ObservedApi, type ObservedNode } from "../state/observed.ts";
import { allFinished } from "../wait.ts";
import type { Session } from "./session.ts";

/** Reads the hosts and the cluster. It changes nothing. */
export async function observe(session: Session): Promise<Observed> {
  const machines = await session.machines.list();
  const probed = await probeAll(
    session,
    machines.filter(({ surplus }) => !surplus),
  );
  const gateways = gatewaysAmong(session, identifyListed(session.cluster, probed, undefined));
  const [{ api, apiFailure }, etcd] = await Promise.all([readApi(session, gateways), readEtcd(session, gateways)]);

  const listed = identifyListed(session.cluster, probed, api);
  // With no inventory to read, a provider still knows what it has made.
  const made = machines.filter(({ surplus, provider }) => surplus && provider);
  const departed = await probeAll(
    session,
    api ? departedMachines(session.cluster, listed, machines, api.entries) : made,
  );
  return {
    nodes: [...listed, ...identifyDeparted(departed, api)],
    api,
    apiFailure,
    etcd,
    bundles: await session.supply.bundles(),
  };
}

/** Reads the file's hosts alone, for work that needs no API. */
export async function observeHosts(session: Session): Promise<ObservedNode[]> {
  const machines = (await session.machines.list()).filter(({ surplus }) => !surplus);
  return identifyListed(session.cluster, await probeAll(session, machines), undefined);
}

function probeAll(session: Session, machines: readonly Machine[]): Promise<Probed[]> {
  const limit = pLimit(session.hostsAtOnce);
  return allFinished(machines.map((machine) => limit(() => probe(session, machine))));
}

async function probe(session: Session, machine: Machine): Promise<Probed> {
  if (machine.state !== "running") return { machine };
  try {
    return { machine, facts: await session.facts(machine) };
  } catch (error) {
    if (!isHostsFault(error)) throw error;
    return {
      machine,
      failure: {
        kind: error instanceof ConnectionError ? error.failure : "settings",
        message: error.message,
        hint: error.hint,
      },
    };
  }
}

function isHostsFault(error: unknown): error is KeeladmError {
  return error instanceof KeeladmError && !(error instanceof UsageError) && !(error instanceof RefusedError);
}

/** The control planes through which this cluster, and no other, can be asked. Those that have finished joining come first. */
export function gatewaysAmong({ cluster }: Session, nodes: readonly ObservedNode[]): ObservedNode[] {
  const generation = newestGeneration(nodes);
  const inState = (...states: string[]): ObservedNode[] =>
    nodes.filter(
      (node) =>
        isControlPlane(node) &&
        node.facts?.hasAdminConfig &&
        states.includes(stateOf(node, cluster, undefined, generation)),
    );
  return [...inState("member", "adoptable"), ...inState("founder")];
}

async function readApi(
  session: Session,
  gateways: readonly ObservedNode[],
): Promise<Pick<Observed, "api" | "apiFailure">> {
  let apiFailure: string | undefined;
  for (const gateway of gateways) {
    try {
      return {
        api: await readThrough(await session.gateways.api(gateway, 0), gateway, session),
        apiFailure: undefined,
      };
    } catch (error) {
      if (!isHostsFault(error)) throw error;
      apiFailure ??= `through ${gateway.name}, ${messageOf(error)}`;
    }
  }
  return { api: undefined, apiFailure };
}

async function readThrough(api: KubeClient, gateway: ObservedNode, { cluster }: Session): Promise<ObservedApi> {
  const [nodes, inventory] = await Promise.all([api.list(nodesPath, summariseNode), readInventory(api)]);
  return {
    via: gateway.name,
    nodes: nodes.items,
    ...inventory,
    uploaded: cluster.adopted && (await readUploadedConfiguration(api)),
  };
}

export async function readUploadedConfiguration(api: KubeClient): Promise<ClusterConfiguration> {
  const text = (await api.get<ConfigMap>(systemPath("configmaps/kubeadm-config")))?.data?.ClusterConfiguration;
  if (text === undefined)
    throw new KeeladmError("the cluster has no ConfigMap kube-system/kubeadm-config, so kubeadm did not make it");
  return parse(text) as ClusterConfiguration;
}

/** A member that is cut off may have an old list, so one that sees a quorum is believed first. */
async function readEtcd(session: Session, gateways: readonly ObservedNode[]): Promise<EtcdMember[] | undefined> {
  const likely = gateways.flatMap(({ address }) => address ?? []);
  let first: EtcdMember[] | undefined;
  for (const gateway of gateways) {
    try {
      const members = await (await session.gateways.etcd(gateway)).members(likely);
      if (hasQuorum(members)) return members;
      first ??= members;
    } catch (error) {
      if (!isHostsFault(error)) throw error;
    }
  }
  return first;
}
