import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing, UsageError } from "../../errors.ts";
import { joinHostPort } from "../../spec/addresses.ts";
import type { HttpClient } from "../http.ts";
import { routeThrough } from "../proxy/route.ts";
import { httpClientFor } from "./access-client.ts";
import { accessTo, type Access } from "./access.ts";
import { KubeClient } from "./client.ts";
import { defaultPaths, findContext, type Context } from "./kubeconfig-files.ts";

export interface ConnectOptions {
  /** A path. Without it: the files in $KUBECONFIG, else ~/.kube/config, else the pod's service account. */
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** What the process would otherwise take from where it runs. */
export interface Surroundings {
  readonly env?: NodeJS.ProcessEnv;
  readonly serviceAccountFolder?: string;
}

export interface Connection {
  readonly client: KubeClient;
  readonly access: Access;
  readonly http: HttpClient;
  /** The context's, or the pod's own. */
  readonly namespace: string | undefined;
  close(): void;
}

/** Long enough for a dropped connection, and short enough that a wrong address is soon reported. */
const retrySeconds = 3;

/** A client of anyone's cluster, found as kubectl finds it. Nothing is sent until the client is used. */
export async function connect(options: ConnectOptions = {}, surroundings: Surroundings = {}): Promise<Connection> {
  const { env = process.env, serviceAccountFolder = "/var/run/secrets/kubernetes.io/serviceaccount" } = surroundings;
  const { signal = new AbortController().signal } = options;
  signal.throwIfAborted();
  const context =
    (await findContext(options, env)) ??
    (options.context === undefined ? await podContext(env, serviceAccountFolder) : undefined);
  if (!context) {
    throw new UsageError(`there is no kubeconfig at ${defaultPaths(env).join(", ")}`, {
      hint: "Name one with --kubeconfig.",
    });
  }
  const access = await accessTo(context, env, signal);
  const closing = new AbortController();
  const route = access.proxy && routeThrough(access.proxy, access.server, access, closing.signal);
  const http = httpClientFor(access, route?.dial, route);
  const close = (): void => {
    signal.removeEventListener("abort", close);
    http.close();
    closing.abort();
  };
  signal.addEventListener("abort", close);
  return {
    client: new KubeClient(http, { seconds: retrySeconds, signal }),
    access,
    http,
    namespace: context.namespace,
    close,
  };
}

/** Closes the connection when the work ends. An aborted one rejects with its signal's reason. */
export async function withConnection<T>(
  options: ConnectOptions,
  work: (client: KubeClient, access: Access) => Promise<T>,
): Promise<T> {
  const connection = await connect(options);
  try {
    return await work(connection.client, connection.access);
  } catch (error) {
    options.signal?.throwIfAborted();
    throw error;
  } finally {
    connection.close();
  }
}

async function podContext(env: NodeJS.ProcessEnv, folder: string): Promise<Context | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (!host || !port) return undefined;
  const label = `the service account in ${folder}`;
  const server = `https://${joinHostPort(host, Number(port))}`;
  return {
    cluster: { label, folder, fields: { server, "certificate-authority": "ca.crt" } },
    user: { label, folder, fields: { tokenFile: "token" } },
    namespace: (await unlessMissing(readFile(join(folder, "namespace"), "utf8")))?.trim(),
  };
}
