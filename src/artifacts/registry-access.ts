import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { messageOf, UsageError } from "../errors.ts";
import type { Cluster } from "../spec/cluster.ts";
import { readSecret, resolvePath } from "../spec/references.ts";
import { DownloadError, downloadSmall, type Downloader, type Request } from "./download.ts";

/** One of the file's registries, with its secret read. */
export interface RegistryAccess {
  readonly host: string;
  readonly url: string;
  /** `user:password` in base64. */
  readonly login?: string | undefined;
  readonly ca?: { readonly path: string; readonly pem: string } | undefined;
}

export const usualAccess = (host: string): RegistryAccess => ({
  host,
  url: `https://${host === "docker.io" ? "registry-1.docker.io" : host}`,
});

export function readRegistries({ artifacts, directory }: Cluster): Promise<RegistryAccess[]> {
  return Promise.all(
    artifacts.registries.map(async ({ host, url = usualAccess(host).url, username, password, caFile }) => ({
      host,
      url: url.replace(/^(\w+:\/\/[^/]+)\/v2$/, "$1"),
      login: password && Buffer.from(`${username}:${await readSecret(password, directory)}`).toString("base64"),
      ca: caFile === undefined ? undefined : await readAuthority(resolvePath(caFile, directory)),
    })),
  );
}

async function readAuthority(path: string): Promise<RegistryAccess["ca"]> {
  try {
    const pem = new TextDecoder().decode(await readFile(path));
    // oxlint-disable-next-line no-new -- It throws on what is no certificate.
    new X509Certificate(pem);
    return { path, pem };
  } catch (cause) {
    throw new UsageError(`cannot read a PEM certificate from ${path}: ${messageOf(cause)}`, { cause });
  }
}

export type Authorized = <T>(path: string, get: (request: Request) => Promise<T>) => Promise<T>;

/**
 * Where the registry's API may start, in the order to try. A path that does not say where its `/v2` is may be a project
 * inside a registry, as at Harbor, or lead to a whole registry, as at Nexus. The project goes first, since Harbor answers
 * any path outside its API with a web page.
 */
export function apiRootsOf({ url }: Pick<RegistryAccess, "url">): string[] {
  const [, origin = "", path = ""] = /^(\w+:\/\/[^/]+)(.*)/.exec(url) ?? [];
  if (/\/v2(\/|$)/.test(path)) return [url];
  return [...new Set([`${origin}/v2${path}`, `${url}/v2`])];
}

/** Makes requests below one repository, at the first root that has it. */
export function authorizedFor(downloader: Downloader, access: RegistryAccess, repository: string): Authorized {
  let roots = apiRootsOf(access).map((root) => authorizedAt(downloader, access, `${root}/${repository}`));
  return async (path, get) => {
    const refusals: DownloadError[] = [];
    for (const root of roots) {
      try {
        const result = await root(path, get);
        roots = [root];
        return result;
      } catch (error) {
        if (!(error instanceof DownloadError) || error.status === undefined) throw error;
        refusals.push(error);
      }
    }
    throw refusals.find(({ status }) => status !== 404) ?? refusals[0];
  };
}

/** It logs in when the registry asks, and again when a token has expired. */
function authorizedAt(downloader: Downloader, access: RegistryAccess, base: string): Authorized {
  const repository = base.slice(base.indexOf("/v2/", "https://".length) + "/v2/".length);
  let headers = {};
  return async (path, get) => {
    const request = { url: `${base}/${path}`, caFile: access.ca?.path };
    try {
      return await get({ ...request, headers });
    } catch (error) {
      if (!(error instanceof DownloadError) || error.status !== 401) throw error;
      const authorization = await answer(downloader, access, repository, error.challenge ?? "");
      if (authorization === undefined) throw error;
      headers = { Authorization: authorization };
      return get({ ...request, headers });
    }
  };
}

async function answer(
  downloader: Downloader,
  { url, login, ca }: RegistryAccess,
  repository: string,
  challenge: string,
): Promise<string | undefined> {
  const basic = login && `Basic ${login}`;
  if (!/^bearer /i.test(challenge)) return basic;
  const {
    realm = "",
    service,
    scope = `repository:${repository}:pull`,
  } = Object.fromEntries(
    [...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, name = "", value]) => [name.toLowerCase(), value]),
  );
  // Otherwise a login that is meant for TLS could be sent in the clear.
  if (
    !URL.canParse(realm) ||
    !(realm.startsWith("https://") || [url, realm].every((each) => each.startsWith("http://")))
  )
    throw new DownloadError(url, "it names no https address to get a token from", false);
  const tokenUrl = new URL(realm);
  if (service) tokenUrl.searchParams.set("service", service);
  tokenUrl.searchParams.set("scope", scope);
  const request: Request = { url: tokenUrl.href, caFile: ca?.path, headers: basic ? { Authorization: basic } : {} };
  const body = String(await downloadSmall(downloader, request));
  const [, token] = /"(?:access_)?token"\s*:\s*("[ -!#-~]+")/.exec(body) ?? [];
  if (!token) throw new DownloadError(realm, "its answer holds no token", false);
  return `Bearer ${JSON.parse(token) as string}`;
}
