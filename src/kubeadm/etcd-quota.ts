import type { ClusterConfiguration } from "./cluster-configuration.ts";
import { configuredFlags, configuredValue } from "./control-plane-files.ts";

export const quotaFlag = "quota-backend-bytes";
const defaultQuota = 2 * 1024 ** 3;

/** In bytes. etcd takes 0 for its default. */
export const etcdQuotaOf = (configuration: ClusterConfiguration): number =>
  Number(configuredValue(configuration, "etcd", quotaFlag)) || defaultQuota;

export function withEtcdQuota(configuration: ClusterConfiguration, bytes: number): ClusterConfiguration {
  const others = configuredFlags(configuration, ["etcd"]).filter(([name]) => name !== quotaFlag);
  const extraArgs = [...others, [quotaFlag, `${bytes}`]].map(([name, value]) => ({ name, value }));
  const local = { ...configuration.etcd?.local, extraArgs };
  return { ...configuration, etcd: { ...configuration.etcd, local } };
}
