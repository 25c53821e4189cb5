import type { Finding } from "../file-error.ts";
import type { ClusterFile } from "../schema.ts";

const exposePath = ["spec", "api", "expose"];

/** Only a hosted control plane says by itself where it is exposed. */
function* checkOwnPlace({ api: { expose } }: ClusterFile["spec"]): Generator<Finding> {
  for (const key of ["kubeconfig", "namespace"] as const)
    if (expose && expose[key] === undefined)
      yield { path: exposePath, atKey: true, message: `spec.api.expose needs ${key}` };
}

export function* checkHosted({ metadata, spec }: ClusterFile): Generator<Finding> {
  const index = spec.pools.findIndex((pool) => pool.hosted);
  const [pool, path] = [spec.pools[index], ["spec", "pools", index]];
  if (!pool?.hosted) return yield* checkOwnPlace(spec);
  const { expose, loadBalancer } = spec.api;

  if (pool.role !== "control-plane") yield { path: [...path, "role"], message: "only control planes can be hosted" };
  for (const [at, other] of spec.pools.entries())
    if (at !== index && (other.role === "control-plane" || other.hosted))
      yield { path: ["spec", "pools", at], message: `the hosted pool ${pool.name} must be the only control plane` };
  if (!/^[a-z]/.test(metadata.name))
    yield {
      path: ["metadata", "name"],
      message: "a hosted cluster's name must start with a letter, as a Service's does",
    };

  const forNodes = {
    schedulable: pool.schedulable,
    nodeInterface: pool.nodeInterface,
    ssh: pool.ssh,
    labels: Object.keys(pool.labels)[0],
    taints: pool.taints[0],
    hooks: pool.hooks.beforeJoin[0],
    kubelet: Object.keys({ ...pool.kubelet.extraArgs, ...pool.kubelet.configuration })[0],
    runtime: pool.runtime.version ?? Object.keys(pool.runtime.configuration)[0],
  };
  for (const [key, value] of Object.entries(forNodes))
    if (value !== undefined)
      yield { path: [...path, key], atKey: true, message: `${key} is for nodes, and a hosted pool has none` };

  if (spec.adopted)
    yield { path: ["spec", "adopted"], atKey: true, message: "an adopted cluster's control planes cannot be hosted" };
  if (loadBalancer)
    yield {
      path: ["spec", "api", "loadBalancer"],
      atKey: true,
      message: `a hosted control plane has no hosts to ${loadBalancer.octavia ? "balance" : "hold a virtual IP"}`,
    };
  if (!expose)
    return yield {
      path: [...path, "hosted"],
      atKey: true,
      message: "a hosted control plane is reached through a gateway; add spec.api.expose",
    };
  for (const key of ["kubeconfig", "context", "namespace"] as const) {
    const own = key === "namespace" ? (pool.hosted.namespace ?? expose.namespace) : pool.hosted[key];
    if ((expose[key] ?? own) !== own)
      yield { path: [...exposePath, key], message: `the gateway is in the hosting cluster; leave ${key} out here` };
  }
}
