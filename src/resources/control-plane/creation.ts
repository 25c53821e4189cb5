import { holdsKubernetes } from "../../node/facts.ts";
import { silenceAmong, type ClusterState } from "../../state/cluster-state.ts";
import type { Problem } from "../../state/problem.ts";

/** Rule 2: unreachable means unknown, never empty. A cluster is created only where none can have been. */
export function creationProblems({ unfounded, listed, departed, controlPlanes }: ClusterState): Problem[] {
  if (!unfounded) return [];
  const silent = silenceAmong(listed);
  if (silent.length > 0) return silent;

  // Founders that have data before any etcd has run got it from a backup, so the old nodes are theirs.
  if (controlPlanes.some(({ membership, facts }) => membership === "founder" && facts?.hasEtcdData)) return [];

  const left = departed.filter(
    ({ machine, facts }) => machine.provider && machine.state !== "absent" && (!facts || holdsKubernetes(facts)),
  );
  if (left.length > 0) {
    const message = `the file no longer asks for ${left.map(({ name }) => name).join(", ")}, where the cluster may still run`;
    return [
      { message, hint: "Put the pools back as they were named, or start anew after `keeladm destroy`.", unsafe: true },
    ];
  }

  // Control planes are stamped first, so a stamped worker beside unstamped ones has outlived them.
  const stamped = controlPlanes.some(({ facts }) => facts?.identity);
  const witnesses = listed.filter(
    ({ membership, facts }) =>
      membership !== "foreign" && (facts?.record || (stamped ? facts?.hasEtcdData : facts?.identity)),
  );
  if (witnesses.length === 0) return [];
  const names = witnesses.map(({ name }) => name).join(", ");
  return [
    {
      message: `the control planes hold no running cluster, but ${names} belonged to one; a new cluster would not be the same`,
      hint: "Bring it back with `keeladm restore BACKUP`, or start anew after `keeladm destroy`.",
      unsafe: true,
    },
  ];
}
