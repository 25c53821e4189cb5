import { UsageError } from "../errors.ts";
import type { Cluster } from "../spec/cluster.ts";
import { readSecret } from "../spec/references.ts";

export interface Proxy {
  /** It may hold a login. */
  readonly url: string;
  readonly exceptions: readonly string[];
}

export async function readProxy({ artifacts: { proxy }, network, directory }: Cluster): Promise<Proxy | undefined> {
  if (!proxy) return undefined;
  const url = typeof proxy.url === "string" ? proxy.url : await readSecret(proxy.url, directory);
  if (!/^https?:\/\/[^\s"\\]+$/.test(url) || !URL.canParse(url))
    throw new UsageError("the secret in artifacts.proxy.url is not an http or https URL; percent-encode its login");
  const own = ["localhost", "127.0.0.1", "::1", ".svc", ".cluster.local", ...network.podCIDRs, ...network.serviceCIDRs];
  return { url, exceptions: [...own, ...proxy.noProxy] };
}

/** In both cases of letters, since programs differ in which they read. */
export function proxyEnvironment(proxy: Proxy | undefined, alsoDirect: readonly string[] = []): Record<string, string> {
  if (!proxy) return {};
  const variables = {
    http_proxy: proxy.url,
    https_proxy: proxy.url,
    no_proxy: [...proxy.exceptions, ...alsoDirect].join(","),
  };
  return Object.fromEntries(
    Object.entries(variables).flatMap(([name, value]) => [
      [name, value],
      [name.toUpperCase(), value],
    ]),
  );
}
