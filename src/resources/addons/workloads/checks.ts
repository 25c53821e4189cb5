// What only the hosts and the running cluster can tell about the keys for workloads.
import { intersect, rangeFinder, spanOf } from "../../../spec/workloads/service-addresses.ts";
import { bootstrapsServingCertificates } from "../../../spec/workloads/check.ts";
import { workloadNames } from "../../../spec/workloads/settings.ts";
import { reachedNodes, type ClusterState } from "../../../state/cluster-state.ts";
import type { Problem } from "../../../state/problem.ts";

type Named = readonly { readonly name: string }[];

const includes = (addons: Named, wanted: string): boolean => addons.some(({ name }) => name === wanted);

export function workloadProblems(addons: Named, state: ClusterState): Problem[] {
  return [
    ...(includes(addons, workloadNames.addresses) ? addressProblems(state) : []),
    ...(includes(addons, workloadNames.metrics) ? metricsProblems(state) : []),
  ];
}

/** An add-on of the file's own may have the same name, and its own way to reach the kubelets. */
function metricsProblems({ cluster, safeguards }: ClusterState): Problem[] {
  if (!cluster.metrics?.enabled || safeguards.verifyKubelets || bootstrapsServingCertificates(cluster)) return [];
  const message = "metrics checks the kubelets' certificates, and in this cluster those are not from its CA";
  return [{ message, hint: "Set kubernetes.verifyKubelets: true." }];
}

/** The file need not have a host's address: it may list the host by name, or leave it to a provider. */
function addressProblems(state: ClusterState): Problem[] {
  const rangeOf = rangeFinder(state.cluster.network.loadBalancer?.addresses ?? []);
  const hint = "Give Services only addresses that no machine has.";
  return reachedNodes(state).flatMap(({ name: host, facts }) =>
    facts.networks.flatMap(({ address, interface: link }): Problem[] => {
      // In IPVS mode, kube-proxy puts every Service's address on this link.
      const range = link === "kube-ipvs0" ? undefined : rangeOf(address);
      return range ? [{ host, message: `its address ${address} is in ${range} of network.loadBalancer`, hint }] : [];
    }),
  );
}

/** Only while the addresses are due, since a router may well have been set up for them. */
export function workloadWarnings(due: Named, state: ClusterState): string[] {
  if (!includes(due, workloadNames.addresses)) return [];
  const { network, pools } = state.cluster;
  const cidrs = new Set(reachedNodes(state).flatMap(({ facts }) => facts.networks.map(({ cidr }) => cidr)));
  const segments = [...cidrs].map(spanOf);
  const astray = (network.loadBalancer?.addresses ?? []).filter(
    (range) => segments.length > 0 && !segments.some((segment) => intersect(segment, spanOf(range))),
  );
  return [
    ...astray.map((range) => `${range} of network.loadBalancer is on no node's segment, so only a route can reach it`),
    ...(pools.some(({ openstack }) => openstack)
      ? [
          "OpenStack drops the traffic of network.loadBalancer; openstack.cloudController gives Services balancers there",
        ]
      : []),
  ];
}
