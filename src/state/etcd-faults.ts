import type { EtcdFault, EtcdMember } from "../clients/etcd/client.ts";
import type { Problem } from "./problem.ts";

const explanations: Record<EtcdFault, Pick<Problem, "message" | "hint">> = {
  lagging: { message: "its etcd member lags far behind the others", hint: "Look at that host's disk and network." },
  NOSPACE: {
    message: "its etcd member has the NOSPACE alarm, and takes no writes",
    hint: "`keeladm apply` frees its space.",
  },
  CORRUPT: {
    message: "its etcd member has the CORRUPT alarm",
    hint: "Prune that control plane and add it again, and then run `etcdctl alarm disarm`.",
  },
};

export function etcdFaults(members: readonly EtcdMember[] = []): Problem[] {
  return members.flatMap(({ name, fault }) => (fault ? [{ host: name, ...explanations[fault] }] : []));
}
