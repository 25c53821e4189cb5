import { sha256 } from "../../clients/host/files.ts";
import { Mirror } from "../../clients/kube/mirror.ts";
import type { ConfigMap, KubeObject } from "../../clients/kube/objects.ts";
import { policiesPath, summarisePod, summarisePolicy, type ApiPod, type Pod } from "../../policy/objects.ts";
import { isPeerSet, peerSetKey, peerSetsPath, peersNamespace, type PeerQuery } from "../../policy/peer-sets.ts";
import { PeerSets, queriesIn } from "../../policy/publisher.ts";
import type { ApiAccess } from "../api.ts";
import type { Log } from "../log.ts";
import { keepMirrors } from "../persistently.ts";
import { Rounds } from "../rounds.ts";

const retrySeconds = 5;

/** Keeps a ConfigMap for each selector of the cluster's NetworkPolicies, until `signal` ends it. */
export async function publishPeers(access: ApiAccess, signal: AbortSignal, log: Log): Promise<void> {
  const [rounds, sets] = [new Rounds(), new PeerSets()];
  let queries: ReadonlyMap<string, PeerQuery> | undefined;
  const policies = new Mirror({
    path: policiesPath,
    pick: summarisePolicy,
    onChange() {
      queries = undefined;
      rounds.ask();
    },
  });
  const published = new Mirror({
    path: peerSetsPath,
    pick: ({ metadata: { name }, data }: ConfigMap) =>
      isPeerSet(name) ? ([name, sha256(data?.[peerSetKey] ?? "")] as const) : undefined,
    onChange: rounds.ask,
  });
  const namespaces = new Mirror({
    path: "/api/v1/namespaces",
    pick: ({ metadata }: KubeObject) => metadata.labels ?? {},
    onChange() {
      sets.forget();
      rounds.ask();
    },
  });
  const pods = new Mirror<ApiPod, Pod>({
    path: "/api/v1/pods",
    pick: summarisePod,
    onChange(changed) {
      if (changed) sets.podsChanged(changed);
      else sets.forget();
      rounds.ask();
    },
  });

  // Reading every pod costs much, and most clusters have no policy that needs it.
  let followingPods: Promise<unknown> | undefined;
  async function round(): Promise<void> {
    if (!policies.hasListed || !published.hasListed) return;
    const wanted = (queries ??= queriesIn(policies.items.values()));
    if (wanted.size > 0) followingPods ??= keepMirrors([pods, namespaces], access, signal, log);
    if (wanted.size > 0 && !(pods.hasListed && namespaces.hasListed)) return;
    const digests = new Map(published.items.values());
    const due = sets.due({
      queries: wanted,
      pods: pods.items.values(),
      namespaces: namespaces.items,
      published: digests,
    });
    await access(async (api) => {
      // One that cannot be written, for its size say, must not hold up the others.
      const failures: unknown[] = [];
      for (const { name, text } of due) {
        const metadata = { name, namespace: peersNamespace };
        await api
          .apply({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { [peerSetKey]: text } })
          .catch((error: unknown) => failures.push(error));
        signal.throwIfAborted();
      }
      for (const name of digests.keys()) if (!wanted.has(name)) await api.delete(`${peerSetsPath}/${name}`);
      if (failures.length > 0) throw failures[0];
    }, signal);
  }

  await Promise.all([
    rounds.run(round, retrySeconds, signal, (message) => log(`cannot publish the policies' peers: ${message}`)),
    keepMirrors([policies, published], access, signal, log),
  ]);
  await followingPods;
}
