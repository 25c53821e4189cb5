import { X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import * as z from "zod";
import { UsageError } from "../../errors.ts";
import { parseProxy, proxyFromEnvironment } from "../proxy/choose.ts";
import { execSchema, credentialsFromPlugin, type UserCredentials } from "./exec-plugin.ts";
import { fieldsOf, type Context, type Entry } from "./kubeconfig-files.ts";
import type { Impersonation } from "./kubeconfig.ts";

/** Where an API server is, how to trust it and how to authenticate. */
export interface Access {
  readonly server: URL;
  readonly tlsServerName: string | undefined;
  /** PEM. Without it, the public authorities are trusted. */
  readonly ca: string | undefined;
  readonly insecure: boolean;
  /** For this machine. It may hold a login. */
  readonly proxy?: URL | undefined;
  readonly credentials: () => Promise<UserCredentials>;
  readonly actsAs?: Impersonation | undefined;
}

const text = z.string().optional();
const clusterSchema = z.looseObject({
  server: z.string(),
  "tls-server-name": text,
  "proxy-url": text,
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": z.stringbool().default(false),
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).default([]),
});
const userSchema = z.looseObject({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  exec: execSchema.optional(),
  as: text,
  "as-groups": z.array(z.string()).default([]),
});

/** To pass over one of these would reach the cluster by another way, or as someone else, than the file says. */
const unsupported: Readonly<Record<string, string>> = {
  "auth-provider": "Use an exec plugin, a token or a client certificate.",
  username: "Use an exec plugin, a token or a client certificate.",
  "as-uid": "Impersonate by name and groups alone.",
  "as-user-extra": "Impersonate by name and groups alone.",
};

export async function accessTo(context: Context, env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Access> {
  const cluster = supportedFieldsOf(context.cluster, clusterSchema);
  const { "tls-server-name": tlsServerName, "insecure-skip-tls-verify": insecure } = cluster;
  const { label } = context.cluster;
  const server = URL.canParse(cluster.server) ? new URL(cluster.server) : undefined;
  if (!server || !/^https?:$/.test(server.protocol) || server.username || server.password) {
    throw new UsageError(`${label} has no usable server: write https://HOST[:PORT][/PATH]`);
  }
  const named = cluster["proxy-url"];
  const proxy = named ? parseProxy(named, `the proxy-url of ${label}`) : proxyFromEnvironment(server, env);
  const actsAs = context.user && impersonationBy(context.user);
  // Like kubectl, send no secret in the clear.
  if (server.protocol === "http:")
    return { server, tlsServerName, ca: undefined, insecure, proxy, credentials: anonymous, actsAs };

  const ca = await pemOf(context.cluster, cluster, "certificate-authority");
  if (ca !== undefined && insecure)
    throw new UsageError(`${label} has both a certificate authority and insecure-skip-tls-verify; remove one`);
  if (ca !== undefined) check(() => new X509Certificate(ca), `${label} has a certificate authority that is not PEM`);
  const forPlugins = {
    server: cluster.server,
    "tls-server-name": tlsServerName,
    "proxy-url": named,
    "insecure-skip-tls-verify": insecure,
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    config: cluster.extensions.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
  const credentials = context.user ? await credentialsOf(context.user, forPlugins, env, signal) : anonymous;
  return { server, tlsServerName, ca, insecure, proxy, credentials, actsAs };
}

function impersonationBy(entry: Entry): Impersonation | undefined {
  const { as: user, "as-groups": groups } = fieldsOf(entry, userSchema);
  if (!user && groups.length > 0) throw new UsageError(`${entry.label} has as-groups, which needs a user under as`);
  if (/\p{Cc}/u.test([user, ...groups].join()))
    throw new UsageError(`${entry.label} impersonates a name with a control character`);
  return user ? { user, groups } : undefined;
}

const anonymous = async (): Promise<UserCredentials> => ({});

async function credentialsOf(
  entry: Entry,
  cluster: object,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<() => Promise<UserCredentials>> {
  const user = supportedFieldsOf(entry, userSchema);
  const { token, tokenFile, exec } = user;
  const cert = await pemOf(entry, user, "client-certificate");
  const key = await pemOf(entry, user, "client-key");
  if ((cert === undefined) !== (key === undefined))
    throw new UsageError(`${entry.label} needs both a client certificate and its key`);
  if (cert !== undefined) {
    const complaint = `${entry.label} has a client certificate and key that are not a pair in unencrypted PEM`;
    check(() => createSecureContext({ cert, key }), complaint);
  }
  if (exec && (cert ?? token ?? tokenFile) === undefined)
    return credentialsFromPlugin({ exec, folder: entry.folder, cluster, env, signal });
  // The file is read each time, since the kubelet replaces a pod's token while it runs.
  return async () => ({ cert, key, token: tokenFile ? await readNamed(entry, "tokenFile", tokenFile) : token });
}

function supportedFieldsOf<T extends Record<string, unknown>>(entry: Entry, schema: z.ZodType<T>): T {
  const fields = fieldsOf(entry, schema);
  for (const [key, hint] of Object.entries(unsupported)) {
    const value = fields[key];
    if (value !== undefined && Object.keys(value ?? {}).length > 0)
      throw new UsageError(`${entry.label} has ${key}, which keeladm does not support`, { hint });
  }
  return fields;
}

async function pemOf(entry: Entry, fields: Record<string, unknown>, key: string): Promise<string | undefined> {
  const [data, path] = [fields[`${key}-data`], fields[key]];
  if (typeof data === "string") return Buffer.from(data, "base64").toString();
  return typeof path === "string" ? readNamed(entry, key, path) : undefined;
}

async function readNamed({ label, folder }: Entry, key: string, path: string): Promise<string> {
  return readFile(resolve(folder, path), "utf8").catch((error: NodeJS.ErrnoException) => {
    // The path is left out, because people paste the key itself where its path belongs.
    throw new UsageError(`cannot read the file that ${label} has as ${key}: ${error.code}`);
  });
}

function check(attempt: () => unknown, complaint: string): void {
  try {
    attempt();
  } catch {
    throw new UsageError(complaint);
  }
}
