import type { Change } from "../../engine/change.ts";
import type { Resource } from "../../engine/resource.ts";
import type { OwnExposure } from "../../spec/cluster.ts";
import { hasJoined, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import type { ExposureRecord } from "../../state/inventory.ts";
import { exposeApi, linkToEdge, unlinkFromEdge, withdrawApi, withdrawForGood, type Withdrawal } from "./changes.ts";
import { tokenRenewalSeconds } from "./edge-token.ts";
import { backendOf, hasMoved, observeEdge } from "./edge.ts";

const describe = ({ namespace, service, server }: ExposureRecord): string => `${namespace}/${service} at ${server}`;

const withdrawalInput = (place: ExposureRecord, { cluster, uid }: ClusterState): Withdrawal => ({
  place,
  directory: cluster.directory,
  clusterUid: uid,
});

function withdrawalOf(record: ExposureRecord, state: ClusterState): Change {
  const reason = `the file no longer exposes it as ${describe(record)}`;
  return withdrawApi(undefined, withdrawalInput(record, state), { reason, removes: true });
}

/** The route to this cluster's API in the edge cluster that `api.expose` names. */
export const exposure = (prune: boolean): Resource => ({
  name: "exposure",
  observe: observeEdge,
  diff(state) {
    const { edge, cluster } = state;
    const [{ expose }, record] = [cluster.api, state.api?.exposure];
    // A hosted control plane has routes of its own, so a record is from its time on hosts.
    if (!expose || state.hosting) {
      if (!record) return {};
      if (expose?.namespace === record.namespace && expose.service === record.service) {
        const reason = "the hosted control plane has taken the place of what led to its hosts";
        return { changes: [withdrawApi(undefined, withdrawalInput(record, state), { reason })] };
      }
      if (prune) return { changes: [withdrawalOf(record, state)] };
      return {
        warnings: [`the API is still exposed as ${describe(record)}; \`keeladm apply --prune\` withdraws that`],
      };
    }
    if (!edge) return {};
    // An edge that is away holds up no other work.
    if ("problem" in edge) return { [edge.silent ? "unreachable" : "problems"]: [edge.problem] };

    const moved = hasMoved(record, edge.link);
    if (moved && !prune) {
      const message = `the API is exposed as ${describe(record)}, and api.expose now names another place`;
      return { problems: [{ message, hint: "`keeladm apply --prune` moves it.", unsafe: true }] };
    }
    const reason = reasonToExpose(expose, state.api?.exposure, edge.changes);
    const input = {
      place: expose,
      directory: cluster.directory,
      server: edge.link.server,
      backend: backendOf(state, expose),
    };
    return {
      changes: [
        ...(moved ? [withdrawalOf(record, state)] : []),
        ...(reason ? [exposeApi(undefined, input, { reason })] : []),
      ],
    };
  },
});

function reasonToExpose(
  expose: OwnExposure,
  record: ExposureRecord | undefined,
  changes: readonly string[],
): string | undefined {
  if (changes.length > 0) return `for ${expose.hosts.join(", ")}, in the edge cluster: ${changes.join(", ")}`;
  if (!record?.accepted) return "its route has not been accepted yet";
  const isRecorded = record.kubeconfig === expose.kubeconfig && record.context === expose.context;
  return isRecorded ? undefined : "the edge cluster's kubeconfig is on record under another name";
}

/** With no virtual IP, each control plane's agent tells the edge cluster whether its API server is ready. It follows `exposure`. */
export const edgeLinks: Resource = {
  name: "exposure",
  diff(state) {
    const { edge, cluster, controlPlanes } = state;
    const { expose } = cluster.api;
    if (!expose || !backendOf(state, expose).keptByAgents || !edge || "problem" in edge) return {};
    const { link } = edge;
    const reasonFor = ({ facts }: ListedNode): string | undefined => {
      if (JSON.stringify(link) !== JSON.stringify(facts?.edgeLink, Object.keys(link)))
        return "its agent needs a token, to tell the edge cluster which API servers are ready";
      const age = (facts?.time ?? 0) - (facts?.edgeTokenTime ?? 0);
      return age > 3 * tokenRenewalSeconds * 1000
        ? "its agent has not renewed its token for the edge cluster"
        : undefined;
    };
    return {
      changes: controlPlanes.flatMap((node) => {
        const reason = node.membership === "unknown" ? undefined : reasonFor(node);
        return reason === undefined
          ? []
          : linkToEdge(node, { place: expose, directory: cluster.directory, link }, { reason });
      }),
    };
  },
};

/** It comes before `exposure`, so that no agent writes over a virtual IP's address. */
export const unneededEdgeLinks = (prune: boolean): Resource => ({
  name: "exposure",
  diff(state) {
    const { expose } = state.cluster.api;
    const isNeeded = expose ? backendOf(state, expose).keptByAgents : !prune && state.api?.exposure !== undefined;
    const linked = state.controlPlanes.filter((node) => !isNeeded && hasJoined(node) && node.facts?.edgeLink);
    const reason = "its agent no longer needs a token for the edge cluster";
    return { changes: linked.map((node) => unlinkFromEdge(node, undefined, { reason })) };
  },
});

/** For `destroy`. */
export const withdrawnExposure: Resource = {
  name: "exposure",
  diff({ cluster, api, uid, hosting }) {
    const expose = hosting ? undefined : cluster.api.expose;
    const place = api?.exposure ?? expose;
    if (!place) return {};
    const input = { place, directory: cluster.directory, clusterUid: uid, isInFile: expose !== undefined };
    const reason = `the cluster is being destroyed, and is exposed as ${place.namespace}/${place.service}`;
    return { changes: [withdrawForGood(undefined, input, { reason, removes: true, once: true })] };
  },
};
