import { proxyEnvironment, readProxy, type Proxy } from "../../artifacts/proxy.ts";
import { proxyFromEnvironment } from "../../clients/proxy/choose.ts";
import type { BucketAccess } from "../../clients/s3/connection.ts";
import { UsageError } from "../../errors.ts";
import type { BackupStore, Cluster } from "../../spec/cluster.ts";
import { readSecret, resolvePath } from "../../spec/references.ts";
import { readCertificates } from "../../state/included-files.ts";

/** The file's store, with its secrets. */
export interface Store {
  readonly access: BucketAccess;
  readonly prefix: string;
  readonly proxy: Proxy | undefined;
}

/** What a control plane keeps, to send backups. */
export interface SenderSettings {
  readonly access: BucketAccess;
  readonly prefix: string;
  readonly recipients: readonly string[];
}

export const sendsBackups = ({ backups }: Cluster): boolean => backups.s3 !== undefined && backups.keep > 0;

export async function readStore(cluster: Cluster, store: BackupStore): Promise<Store> {
  const [{ directory }, { endpoint, bucket, region, prefix, caFile }] = [cluster, store];
  const readKey = async (name: "accessKey" | "secretKey"): Promise<string> => {
    // No store's keys have white space around them, and a copy from a web page often has.
    const key = (await readSecret(store[name], directory)).trim();
    if (key === "" || (name === "accessKey" && !/^[!-~]+$/.test(key)))
      throw new UsageError(`the secret in backups.s3.${name} is not a key; it must hold the key and nothing else`);
    return key;
  };
  const [accessKey, secretKey] = [await readKey("accessKey"), await readKey("secretKey")];
  const ca = caFile && (await readCertificates(resolvePath(caFile, directory)));
  return { access: { endpoint, bucket, region, accessKey, secretKey, ca }, prefix, proxy: await readProxy(cluster) };
}

/** The way to the store from a machine with this environment, and these networks of its own. The file's proxy comes first. */
export function accessFrom({ access, proxy }: Store, env: NodeJS.ProcessEnv, direct: readonly string[]): BucketAccess {
  const chosen = proxyFromEnvironment(new URL(access.endpoint), proxy ? proxyEnvironment(proxy, direct) : env);
  return { ...access, proxy: chosen?.href };
}
