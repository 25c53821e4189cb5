import type { EdgeLink } from "../../node/records.ts";
import { tokenRenewalSeconds } from "../../resources/exposure/edge-login.ts";
import type { OwnExposure } from "../../spec/cluster.ts";
import { hasJoined, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import type { ExposureRecord } from "../../state/inventory.ts";
import type { Problem } from "../../state/problem.ts";
import { action, type Stage } from "../action.ts";
import { backendOf, hasMoved } from "../edge.ts";
import type { Intent } from "./intent.ts";

export interface ExposurePlan {
  readonly stages: readonly Stage[];
  readonly problems: readonly Problem[];
  /** An edge that is away holds up no other work. */
  readonly unreachable: readonly Problem[];
  readonly warnings: readonly string[];
}

const nothing: ExposurePlan = { stages: [], problems: [], unreachable: [], warnings: [] };

const describe = ({ namespace, service, server }: ExposureRecord): string => `${namespace}/${service} at ${server}`;

const withdrawal = (record: ExposureRecord): Stage => [
  action("withdraw-api", undefined, `the file no longer exposes it as ${describe(record)}`, "remove"),
];

export function planExposure(situation: Situation, { prune, addons }: Intent): ExposurePlan {
  const { edge, cluster, api } = situation;
  const record = api?.exposure;
  if (!cluster.api.expose) {
    if (!addons || !api) return nothing;
    if (!record) return { ...nothing, stages: [unlinkAgents(situation)] };
    if (prune === true) return { ...nothing, stages: [withdrawal(record), unlinkAgents(situation)] };
    return {
      ...nothing,
      warnings: [`the API is still exposed as ${describe(record)}; \`keeladm apply --prune\` withdraws that`],
    };
  }
  if (!edge) return nothing;
  if ("problem" in edge) return { ...nothing, [edge.silent ? "unreachable" : "problems"]: [edge.problem] };
  const moved = hasMoved(record, edge.link);
  if (moved && prune !== true) {
    const message = `the API is exposed as ${describe(record)}, and api.expose now names another place`;
    return { ...nothing, problems: [{ message, hint: "`keeladm apply --prune` moves it.", unsafe: true }] };
  }
  const { keptByAgents } = backendOf(situation, cluster.api.expose);
  const stages = [
    moved ? withdrawal(record) : [],
    keptByAgents ? [] : unlinkAgents(situation),
    exposeApi(cluster.api.expose, api?.exposure, edge.changes),
    keptByAgents ? linkAgents(situation, edge.link) : [],
  ];
  return { ...nothing, stages };
}

function exposeApi(expose: OwnExposure, record: ExposureRecord | undefined, changes: readonly string[]): Stage {
  const because = (reason: string): Stage => [action("expose-api", undefined, reason)];
  if (changes.length > 0) return because(`for ${expose.hosts.join(", ")}, in the edge cluster: ${changes.join(", ")}`);
  if (!record?.accepted) return because("its route has not been accepted yet");
  const isRecorded = record.kubeconfig === expose.kubeconfig && record.context === expose.context;
  return isRecorded ? [] : because("the edge cluster's kubeconfig is on record under another name");
}

function linkAgents({ controlPlanes }: Situation, link: EdgeLink): Stage {
  const reasonFor = ({ facts }: ListedNode): string | undefined => {
    if (JSON.stringify(link) !== JSON.stringify(facts?.edgeLink, Object.keys(link)))
      return "its agent needs a login, to tell the edge cluster which API servers are ready";
    const age = (facts?.time ?? 0) - (facts?.edgeTokenTime ?? 0);
    return age > 3 * tokenRenewalSeconds * 1000 ? "its agent has not renewed its login to the edge cluster" : undefined;
  };
  return controlPlanes.flatMap((node) => {
    const reason = node.state === "unknown" ? undefined : reasonFor(node);
    return reason === undefined ? [] : [action("link-to-edge", node, reason)];
  });
}

function unlinkAgents({ controlPlanes }: Situation): Stage {
  return controlPlanes
    .filter((node) => hasJoined(node) && node.facts?.edgeLink)
    .map((node) => action("unlink-from-edge", node, "its agent no longer needs a login to the edge cluster"));
}
