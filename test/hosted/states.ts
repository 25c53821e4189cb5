import { stringify } from "yaml";
import { hostedStateOf } from "../../src/resources/hosted/hosted-state.ts";
import { parseCluster } from "../../src/spec/load.ts";
import { clusterStateOf } from "../../src/state/cluster-state.ts";
import { placeOf } from "../../src/state/hosted/place.ts";

export const desired = { contents: new Map(), hostedPrograms: { sidecar: "// sidecar", upkeep: "// upkeep" } };

export const hostedFile = ({ name = "team", hosted = {}, pool = {}, morePools = [], expose = {}, spec = {} } = {}) =>
  stringify({
    apiVersion: "keeladm/v1",
    kind: "Cluster",
    metadata: { name },
    spec: {
      pools: [
        {
          name: "control",
          role: "control-plane",
          hosted: { kubeconfig: "./edge", storageClass: "fast", ...hosted },
          ...pool,
        },
        ...morePools,
      ],
      api: { expose: { via: "gateway-api", gateway: "edge/main", hosts: ["team.example.com"], ...expose } },
      ...spec,
      kubernetes: { version: "1.34.3", ...spec.kubernetes },
    },
  });

/** `hosting` is what the hosting cluster has; by default, an empty namespace. */
export function hostedState(file = {}, hosting = {}, etcd?) {
  const cluster = parseCluster(hostedFile(file));
  const empty = { place: placeOf(cluster), hasNamespace: true, objects: [], pods: [], time: Date.now() };
  return hostedStateOf(clusterStateOf(cluster, { nodes: [], etcd, hosting: { ...empty, ...hosting } }));
}
