import type { Cluster } from "../../spec/cluster.ts";
import type { Finding } from "../../spec/file-error.ts";
import type { ClusterConfiguration } from "../cluster-configuration.ts";
import { configuredFlags, isKubeadmsOwn, pathsIn } from "../control-plane-files.ts";
import { apiServerPaths, encryptionConfigPath, nodeLocalEndpoint } from "../paths.ts";

/** Their values follow from where the pods run. */
const podFlags =
  /^(bind-address|advertise-address|etcd-servers|egress-selector-config-file|endpoint-reconciler-type|initial-.*|listen-.*|advertise-client-urls)$/;

/** What a file may ask of hosts, and not of pods. */
export function* checkHostedSettings(cluster: Cluster, configuration: ClusterConfiguration): Generator<Finding> {
  const index = cluster.pools.findIndex(({ hosted }) => hosted);
  const [pool, files] = [["spec", "pools", index], cluster.pools[index]?.files ?? []];
  const refusal = (message: string): Finding => ({ path: [...pool, "hosted"], atKey: true, message });

  if (configuration.controlPlaneEndpoint !== nodeLocalEndpoint)
    yield refusal(
      "a hosted cluster's controlPlaneEndpoint is each node's own balancer; name the gateway in api.endpoint",
    );
  for (const name of ["apiServer", "controllerManager", "scheduler"])
    if ((configuration[name] as { extraVolumes?: unknown[] } | undefined)?.extraVolumes?.length)
      yield refusal(
        `${name}.extraVolumes are a host's paths, which a pod does not get; list each file under the pool's files`,
      );
  for (const [name] of configuredFlags(configuration))
    if (podFlags.test(name)) yield refusal(`--${name} is keeladm's to set in a hosted control plane`);

  for (const path of new Set(pathsIn(configuredFlags(configuration))))
    if (!isKubeadmsOwn(path) && path !== encryptionConfigPath && !files.some((file) => file.path === path))
      yield refusal(`a flag names ${path}, which the pods would lack; list it under the pool's files`);
  for (const [at, { path }] of files.entries())
    if (isKubeadmsOwn(path) || path === encryptionConfigPath || path.startsWith(`${apiServerPaths.settings}/`))
      yield { path: [...pool, "files", at], message: `${path} is keeladm's own in a hosted control plane` };
}
