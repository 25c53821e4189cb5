import { spawn } from "node:child_process";
import { once } from "node:events";
import { basename, resolve } from "node:path";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { hasCode, KeeladmError, messageOf } from "../../errors.ts";

export const execSchema = z.object({
  apiVersion: z.enum(["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]),
  command: z.string(),
  args: z.array(z.string().default("")).default([]),
  env: z.array(z.object({ name: z.string(), value: z.string().default("") })).default([]),
  installHint: z.string().optional(),
  interactiveMode: z.enum(["Never", "IfAvailable", "Always"]).default("IfAvailable"),
  provideClusterInfo: z.stringbool().default(false),
});

const answerSchema = z.object({
  kind: z.literal("ExecCredential"),
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.string().nullish(),
    })
    .refine((status) => status.token || (status.clientCertificateData && status.clientKeyData)),
});

/** What proves who the user is. The certificate and its key are PEM. */
export interface UserCredentials {
  readonly token?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

export interface Plugin {
  readonly exec: z.infer<typeof execSchema>;
  /** The kubeconfig's. */
  readonly folder: string;
  /** What the plugin is told of the cluster, if it asks. */
  readonly cluster: object;
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
}

interface Answer extends UserCredentials {
  readonly expires: number;
}

/** Runs the plugin when first asked, and again only once its answer has expired or it has failed. */
export function credentialsFromPlugin(plugin: Plugin): () => Promise<UserCredentials> {
  let latest: Promise<Answer> | undefined;
  let expires = 0;
  return () => {
    if (latest && Date.now() < expires) return latest;
    // Requests that come while it runs share this run.
    expires = Infinity;
    latest = runPlugin(plugin);
    latest.then(
      (answer) => (expires = answer.expires),
      () => (expires = 0),
    );
    return latest;
  };
}

async function runPlugin({ exec, folder, cluster, env, signal }: Plugin): Promise<Answer> {
  const { apiVersion, command, args, interactiveMode } = exec;
  const name = `the credential plugin ${command}`;
  const interactive = interactiveMode !== "Never" && process.stdin.isTTY === true;
  if (interactiveMode === "Always" && !interactive) throw new KeeladmError(`${name} needs a terminal`);
  const spec = { interactive, cluster: exec.provideClusterInfo ? cluster : undefined };
  const child = spawn(basename(command) === command ? command : resolve(folder, command), args, {
    env: {
      ...env,
      ...Object.fromEntries(exec.env.map((variable) => [variable.name, variable.value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
    },
    // A plugin talks to the user on standard error, with a link to open or a code to type.
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    signal,
  });
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error: unknown) => {
    signal.throwIfAborted();
    // With no cause, which would hold the plugin's arguments.
    if (hasCode(error, "ENOENT")) throw new KeeladmError(`${name} is not installed`, { hint: exec.installHint });
    throw new KeeladmError(`${name} cannot be started: ${messageOf(error)}`);
  });
  if (child.exitCode !== 0) throw new KeeladmError(`${name} failed with status ${child.exitCode ?? child.signalCode}`);
  return parseAnswer(output, name);
}

function parseAnswer(output: string, name: string): Answer {
  try {
    const { status } = answerSchema.parse(JSON.parse(output));
    return {
      token: status.token || undefined,
      cert: status.clientCertificateData || undefined,
      key: status.clientKeyData || undefined,
      expires: status.expirationTimestamp ? Date.parse(status.expirationTimestamp) : Infinity,
    };
  } catch {
    throw new KeeladmError(`${name} did not print an ExecCredential with a token or a certificate, as JSON`);
  }
}
