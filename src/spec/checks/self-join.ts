import type { Finding, Path } from "../file-error.ts";
import type { PoolEntry } from "../schema.ts";

// The API server's NodeRestriction plugin has these rules.
const reserved = /^([^/]*\.)?(kubernetes|k8s)\.io\//;
const leftToKubelets = [
  /^([^/]*\.)?(kubelet|node)\.kubernetes\.io\//,
  /^kubernetes\.io\/(hostname|arch|os)$/,
  /^beta\.kubernetes\.io\/(instance-type|arch|os)$/,
  /^(topology|failure-domain\.beta)\.kubernetes\.io\/(region|zone)$/,
];

export const mayLabelItself = (key: string): boolean =>
  !reserved.test(key) || leftToKubelets.some((pattern) => pattern.test(key));

export function* checkSelfJoin({ role, labels }: PoolEntry, path: Path): Generator<Finding> {
  if (role !== "worker")
    yield { path: [...path, "role"], message: "only workers can join by themselves, since user data holds no key" };
  for (const key of Object.keys(labels)) {
    if (mayLabelItself(key)) continue;
    const message = `a node that joins by itself may not give itself ${key}; use a prefix of your own, or node.kubernetes.io/`;
    yield { path: [...path, "labels", key], atKey: true, message };
  }
}
