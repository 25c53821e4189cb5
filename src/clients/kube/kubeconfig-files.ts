import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { LineCounter, parseDocument } from "yaml";
import * as z from "zod";
import { hasCode, messageOf, UsageError } from "../../errors.ts";
import { formatPath, quoted } from "../../spec/file-error.ts";

/** A cluster, user or context. Its fields are checked only when it is the one in use. */
export interface Entry {
  /** Names it in errors. */
  readonly label: string;
  /** What its paths are relative to. */
  readonly folder: string;
  readonly fields: unknown;
}

export interface Context {
  readonly cluster: Entry;
  readonly user: Entry | undefined;
  readonly namespace: string | undefined;
}

const text = z.string().optional();
const entries = z.array(z.looseObject({ name: z.string().default("") })).default([]);
const fileSchema = z.object({
  kind: z.literal("Config").optional(),
  "current-context": text,
  clusters: entries,
  users: entries,
  contexts: entries,
});
const contextSchema = z.object({ cluster: z.string(), user: text, namespace: text });

type KubeconfigFile = z.infer<typeof fileSchema> & { readonly path: string };

/** Finds a context as kubectl does: of several files, the first to name a thing wins. `undefined` if there is no file. */
export async function findContext(
  { kubeconfig, context }: { readonly kubeconfig?: string | undefined; readonly context?: string | undefined },
  env: NodeJS.ProcessEnv,
): Promise<Context | undefined> {
  const paths = kubeconfig === undefined ? defaultPaths(env) : [kubeconfig];
  const files: KubeconfigFile[] = [];
  for (const path of paths) {
    const bytes = await readFile(path).catch((error: unknown) => {
      if (kubeconfig === undefined && hasCode(error, "ENOENT")) return undefined;
      throw new UsageError(`cannot read the kubeconfig ${path}: ${messageOf(error)}`);
    });
    if (bytes) files.push(parseFile(bytes, path));
  }
  if (files.length === 0) return undefined;

  const name = context ?? files.map((file) => file["current-context"]).find(Boolean);
  if (name === undefined) {
    throw new UsageError(`there is no current context in ${pathsOf(files)}`, { hint: "Name one with --context." });
  }
  const { cluster, user, namespace } = fieldsOf(findEntry(files, "context", name), contextSchema);
  return {
    cluster: findEntry(files, "cluster", cluster),
    user: user === undefined ? undefined : findEntry(files, "user", user),
    namespace,
  };
}

export function defaultPaths(env: NodeJS.ProcessEnv): string[] {
  if (env.KUBECONFIG) return env.KUBECONFIG.split(delimiter).filter(Boolean);
  return [join(env.HOME || homedir(), ".kube", "config")];
}

/** An error names the field and never its value, which may be a secret. */
export function fieldsOf<T>({ label, fields }: Pick<Entry, "label" | "fields">, schema: z.ZodType<T>): T {
  const result = schema.safeParse(fields ?? {});
  if (result.success) return result.data;
  const path = formatPath((result.error.issues[0]?.path ?? []) as (string | number)[]);
  throw new UsageError(
    path ? `${label} has no usable ${path}: it is missing, or of the wrong type` : `${label} is not a mapping`,
  );
}

const pathsOf = (files: readonly KubeconfigFile[]): string => files.map(({ path }) => path).join(", ");

function findEntry(files: readonly KubeconfigFile[], kind: "cluster" | "user" | "context", name: string): Entry {
  for (const file of files) {
    const [entry, second] = file[`${kind}s`].filter((candidate) => candidate.name === name);
    const label = `the ${kind} ${quoted(name)} in ${file.path}`;
    if (second) throw new UsageError(`${label} is there twice`);
    if (entry) return { label, folder: dirname(resolve(file.path)), fields: entry[kind] };
  }
  const known = files.flatMap((file) => file[`${kind}s`].map((entry) => quoted(entry.name)));
  throw new UsageError(`there is no ${kind} ${quoted(name)} in ${pathsOf(files)}`, {
    hint: known.length > 0 ? `The ${kind}s are ${known.join(", ")}.` : undefined,
  });
}

function parseFile(bytes: Buffer, path: string): KubeconfigFile {
  // PowerShell's `>` writes UTF-16, and kubectl reads it.
  const source = new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8").decode(bytes);
  const lineCounter = new LineCounter();
  // Every value is read as text, or a token of digits would be rounded.
  const document = parseDocument(source, { schema: "failsafe", customTags: ["null"], merge: true, lineCounter });
  const [error] = document.errors;
  if (error) {
    const { line, col } = lineCounter.linePos(error.pos[0]);
    throw new UsageError(`${path}:${line}:${col}: not a kubeconfig (${error.code.toLowerCase().replaceAll("_", " ")})`);
  }
  let fields: unknown;
  try {
    // To kubectl, a null or an empty text is the same as no field.
    fields = document.toJS({ reviver: (_key, value) => (value === null || value === "" ? undefined : value) });
  } catch {
    throw new UsageError(`${path}: not a kubeconfig (an alias cannot be resolved)`);
  }
  return { ...fieldsOf({ label: `the kubeconfig ${path}`, fields }, fileSchema), path };
}
