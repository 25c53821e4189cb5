import { caCertHash, expiryOf } from "../../clients/kube/certificates.ts";
import { onHost, type Change } from "../../engine/change.ts";
import { mergeDiffs, type Diff, type Resource } from "../../engine/resource.ts";
import { firstExpiry } from "../../node/certificate-files.ts";
import { isMember, reachedNodes, type ClusterState, type ReachedNode } from "../../state/cluster-state.ts";
import { isControlPlane } from "../../state/observed.ts";
import { issueKubeletCertificate } from "../pki/certificates.ts";
import { changeCa } from "./change-ca.ts";
import { describeMove, selfJoinedMoves } from "./node-moves.ts";
import { progressOf } from "./standing.ts";

/** As long as one that the kubelet asks for. */
const certificateSeconds = 365 * 86_400;

const changeNodeCa = onHost<{ name: string; ca: string; isWorker: boolean }>(
  "change-ca",
  async (host, { name, ...change }, context) => {
    const certificate = await issueKubeletCertificate(name, certificateSeconds, context);
    await changeCa(host, { ...change, certificate }, context.timeout);
  },
);

function movesTo(state: ClusterState, isWanted: (ca: string) => boolean, reason: string): Change[] {
  const hasOther = ({ facts }: ReachedNode): boolean => !(facts.trusted ?? []).every(isWanted);
  return reachedNodes(state)
    .filter((node) => isMember(node) && hasOther(node))
    .map((node) =>
      changeNodeCa(
        node,
        { name: node.name, ca: state.authority ?? "", isWorker: !isControlPlane(node) },
        describeMove(reason),
      ),
    );
}

/** `id` is the new CA's hash. */
export function caMoves(state: ClusterState, id: string | undefined): Diff {
  const reason = "its kubelet gets certificates from the new CA, and refuses the old";
  return mergeDiffs([
    { changes: movesTo(state, (ca) => caCertHash(ca) === id, reason) },
    selfJoinedMoves(state, { kind: "change-ca", subject: id ?? "" }, reason),
  ]);
}

const warningDays = 365;

/** For a node that was away during a rotation, or has outlived one that a restore took back. */
export const nodeAuthorities: Resource = {
  name: "pki",
  diff(state) {
    const { authority, controlPlanes, hosting } = state;
    if (authority === undefined || progressOf("ca", state).some(Boolean)) return {};
    const { certificates = [], time = hosting?.time ?? 0 } = controlPlanes.find(isMember)?.facts ?? {};
    const expiry = Math.min(firstExpiry(certificates, "authority"), expiryOf(authority));
    return {
      changes: movesTo(state, (ca) => ca === authority, "it trusts another CA than the control planes have"),
      warnings:
        expiry - time < warningDays * 86_400_000
          ? [
              `a CA of the cluster expires on ${new Date(expiry).toISOString().slice(0, 10)}; run \`keeladm rotate ca\` before then`,
            ]
          : [],
    };
  },
};
