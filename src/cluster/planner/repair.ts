import { firstExpiry, renewalTime } from "../../node/certificate-files.ts";
import { unitsOf } from "../../resources/services/managed-files.ts";
import { backendAddresses, type ListedNode, type Situation } from "../../state/cluster-state.ts";
import { action, inTurn, type Stage } from "../action.ts";
import { balancerNeed } from "../safety/balancer-writer.ts";

const isMember = ({ state }: ListedNode): boolean => state === "member";

const expired = ({ facts }: ListedNode, kind: "kubelet" | "control-plane"): boolean =>
  facts !== undefined && firstExpiry(facts.certificates, kind) < facts.time;

export const stoppedUnits = ({ role, facts }: ListedNode, { cluster }: Situation): string[] =>
  unitsOf(cluster, role).filter((unit) => !facts?.activeUnits.includes(unit));

/** Whether `repairHosts` takes away a cause for which the node's static pods would not serve. */
export function isRevivedByRepair(node: ListedNode): boolean {
  const runtimeStopped = ["containerd.service", "kubelet.service"].some(
    (unit) => !node.facts?.activeUnits.includes(unit),
  );
  return isMember(node) && (runtimeStopped || expired(node, "control-plane"));
}

/** What can be mended with no API, and may be what keeps the API away. */
export function repairHosts(situation: Situation): Stage[] {
  const members = situation.listed.filter(isMember);
  const backends = backendAddresses(situation);
  return [
    // A kubelet with an expired certificate does not start, and only a kubelet can restart the control plane.
    members
      .filter((node) => expired(node, "kubelet"))
      .map((node) => action("renew-kubelet-certificate", node, "its kubelet's certificate has expired")),
    members
      .filter((node) => stoppedUnits(node, situation).length > 0)
      .map((node) => action("start-services", node, `not running: ${stoppedUnits(node, situation).join(", ")}`)),
    members
      .filter((node) => balancerNeed(node, backends) === "redirect")
      .map((node) => action("redirect-agent", node, "its balancer knows none of today's control planes")),
    // These serve nothing as they are, so they need not take turns.
    members
      .filter((node) => expired(node, "control-plane"))
      .map((node) => action("renew-certificates", node, "its certificates have expired")),
  ];
}

/** It needs the node's way to the API, so it follows the repairs of balancers and control planes. */
export function registerAgain(situation: Situation): Stage {
  return situation.listed
    .filter((node) => situation.api && isMember(node) && !node.kube && stoppedUnits(node, situation).length === 0)
    .map((node) => action("start-services", node, "its Node was deleted, and the kubelet must register again"));
}

/** The agents do this by themselves. It is left to `apply` only where one has not. */
export function renewDueCertificates({ controlPlanes }: Situation): Stage[] {
  const due = controlPlanes.filter(isMember).filter(({ facts, record }) => {
    if (!facts || !record?.controlPlane || firstExpiry(facts.certificates, "control-plane") < facts.time) return false;
    return facts.restartDue || renewalTime(facts.certificates, record.controlPlane) < facts.time;
  });
  return inTurn(
    due.map((node) => action("renew-certificates", node, "its certificates are near their end", "restart")),
  );
}
