import type { Host } from "../../clients/host/host.ts";
import { Mirror } from "../../clients/kube/mirror.ts";
import type { ConfigMap } from "../../clients/kube/objects.ts";
import { messageOf } from "../../errors.ts";
import { noRules, type Ruleset } from "../../policy/chains.ts";
import { compile } from "../../policy/compile.ts";
import { policiesPath, policiesPathIn, summarisePod, summarisePolicy, type Policy } from "../../policy/objects.ts";
import { decodePeerSet, isPeerSet, peerSetKey, peerSetsPath, peersNamespace } from "../../policy/peer-sets.ts";
import { queriesIn } from "../../policy/publisher.ts";
import { endpointsOf } from "../../policy/sandbox.ts";
import type { ApiAccess } from "../api.ts";
import { withoutRepeats, type Log } from "../log.ts";
import { keepMirrors } from "../persistently.ts";
import { Rounds } from "../rounds.ts";
import { loadRules } from "./kernel-rules.ts";
import { Sandboxes, type KnownSandbox } from "./sandboxes.ts";

/** How soon rules come back that a firewall's reload has flushed. */
const checkSeconds = 2;
/** How long the first rules wait for a control plane to publish their peers. */
const peersSeconds = 20;

export interface EnforcerSettings {
  readonly host: Host;
  readonly access: ApiAccess;
  readonly node: string;
  /** The folder that it shares with the CNI plugin. */
  readonly sandboxes: string;
  /** Called once, when the policies are first in force. */
  readonly onReady: () => Promise<void>;
}

const revisionsOf = (policies: readonly Policy[]): string =>
  policies
    .map(({ revision }) => revision)
    .sort()
    .join();

/** Keeps this node's rules in line with the cluster's NetworkPolicies, until `signal` ends it. Meanwhile the old ones stay. */
export async function enforcePolicies(settings: EnforcerSettings, signal: AbortSignal, log: Log): Promise<void> {
  const { host, access, node, onReady } = settings;
  const [rounds, sandboxes, complain] = [new Rounds(), new Sandboxes(settings.sandboxes), withoutRepeats(log)];
  let rules: Ruleset | undefined;
  const onChange = (): void => {
    rules = undefined;
    rounds.ask();
  };
  const policies = new Mirror({ path: policiesPath, pick: summarisePolicy, onChange });
  const query = { fieldSelector: `spec.nodeName=${node}` };
  const pods = new Mirror({ path: "/api/v1/pods", query, pick: summarisePod, onChange });
  const pick = ({ metadata, data }: ConfigMap): string | undefined =>
    isPeerSet(metadata.name) ? data?.[peerSetKey] : undefined;
  const peers = new Mirror({ path: peerSetsPath, pick, onChange });
  const mirrors = [policies, pods, peers];

  /** A policy that was made just before a pod may not have come by the watch yet, so the API is asked. */
  async function currentPolicies(waiting: readonly KnownSandbox[]): Promise<Map<string, Policy[]>> {
    const current = new Map<string, Policy[]>();
    if (waiting.length === 0) return current;
    await access(async (api) => {
      for (const namespace of new Set(waiting.map((each) => each.namespace)))
        current.set(namespace, namespace ? (await api.list(policiesPathIn(namespace), summarisePolicy)).items : []);
    }, signal).catch((error: unknown) => complain(`a new pod waits for its NetworkPolicies: ${messageOf(error)}`));
    return current;
  }

  /** As the enforcement begins in a running cluster, rules without their peers would cut connections that are allowed. */
  let listedAt: number | undefined;
  const awaitsPeers = (): boolean =>
    performance.now() - (listedAt ??= performance.now()) < peersSeconds * 1000 &&
    [...queriesIn(policies.items.values()).keys()].some((name) => !peers.items.has(`${peersNamespace}/${name}`));

  let loaded: Ruleset | undefined;
  let isReady = false;
  async function round(): Promise<void> {
    if (!mirrors.every(({ hasListed }) => hasListed) || (!loaded && awaitsPeers())) return;
    const known = await sandboxes.read();
    const waiting = known.filter(({ isWaiting }) => isWaiting);
    const current = await currentPolicies(waiting);

    const [all, own] = [[...policies.items.values()], [...pods.items.values()]];
    const admitted = waiting.filter(({ namespace, podUid }) => {
      const wanted = current.get(namespace);
      if (!wanted || revisionsOf(wanted) !== revisionsOf(all.filter((each) => each.namespace === namespace)))
        return false;
      return wanted.length === 0 || own.some(({ uid }) => uid === podUid);
    });
    // These need no rule, so rules that cannot be loaded must not keep them from starting.
    const isFree = ({ namespace }: KnownSandbox): boolean => current.get(namespace)?.length === 0;
    if (waiting.length > 0) rules = undefined;
    const wanted = (rules ??= compile(all, endpointsOf(known, own), (name) =>
      decodePeerSet(peers.items.get(`${peersNamespace}/${name}`)),
    ));
    try {
      if (wanted !== noRules || loaded !== noRules) await loadRules(host, wanted, loaded === undefined);
    } catch (error) {
      for (const sandbox of admitted.filter(isFree)) await sandboxes.admit(sandbox);
      throw error;
    }
    loaded = wanted;
    for (const sandbox of admitted) await sandboxes.admit(sandbox);
    if (!isReady) await onReady();
    isReady = true;
  }

  await sandboxes.watch(onChange, signal);
  await Promise.all([
    rounds.run(round, checkSeconds, signal, (message) => log(`cannot enforce NetworkPolicy: ${message}`)),
    keepMirrors(mirrors, access, signal, log),
  ]);
}
