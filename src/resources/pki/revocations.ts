// A restore brings back what etcd held. So each host also keeps the ids of the kubeconfigs that have been revoked.
import type { HostFile } from "../../clients/host/files.ts";
import { lines } from "../../clients/host/run.ts";
import { inCluster } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import { nodePaths } from "../../node/paths.ts";
import { printListing, type Probe } from "../../node/probes.ts";
import { reachedNodes } from "../../state/cluster-state.ts";
import {
  describeKubeconfig,
  readKubeconfigs,
  withdrawKubeconfig,
  type IssuedKubeconfig,
} from "../../state/kubeconfigs.ts";

declare module "../../node/facts.ts" {
  interface Facts {
    readonly revokedKubeconfigs?: readonly string[];
  }
}

declare module "../../state/cluster-state.ts" {
  interface ClusterState {
    /** Those that were revoked, and have their rights. */
    readonly revivedKubeconfigs?: readonly IssuedKubeconfig[];
  }
}

export const revocationFile = (id: string): HostFile => ({
  path: `${nodePaths.revoked}/${encodeURIComponent(id)}`,
  content: "",
});

export const revocationsProbe: Probe = {
  commands: { revoked: printListing(nodePaths.revoked) },
  parse: (text) => ({ revokedKubeconfigs: lines(text("revoked")) }),
};

const revoke = inCluster<IssuedKubeconfig>("revoke-kubeconfig", async (record, { controlPlane }) =>
  withdrawKubeconfig(await controlPlane.api(), record),
);

/** A worker's word is enough. It can name only an id that it was told, since no node may read the bindings. */
export const revocations: Resource = {
  name: "pki",
  async observe(state, { controlPlane }) {
    const revoked = new Set(reachedNodes(state).flatMap(({ facts }) => facts.revokedKubeconfigs ?? []));
    if (!state.api || revoked.size === 0) return {};
    return {
      revivedKubeconfigs: (await readKubeconfigs(await controlPlane.api())).filter(({ id }) => revoked.has(id)),
    };
  },
  diff: ({ revivedKubeconfigs = [] }) => ({
    changes: revivedKubeconfigs.map((record) =>
      revoke(undefined, record, {
        subject: record.id,
        reason: `${describeKubeconfig(record)} was revoked, and has its rights again`,
      }),
    ),
  }),
};
