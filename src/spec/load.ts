import { dirname, resolve } from "node:path";
import { findErrors, findWarnings } from "./check.ts";
import { checkFile, readUserFile } from "./checked-file.ts";
import type { Cluster } from "./cluster.ts";
import { ClusterFileError } from "./file-error.ts";
import { displayName } from "./read-input.ts";
import { sources } from "./reading/source.ts";
import {
  resolveApi,
  resolveArtifacts,
  resolveKubernetes,
  resolveNetwork,
  resolveOpenStack,
  resolvePools,
} from "./resolve.ts";
import { fileSchema } from "./schema.ts";

export interface ParseOptions {
  /** The name that errors give the text. */
  readonly file?: string;
  /** Where relative paths start. By default, the folder of `file`. */
  readonly directory?: string;
}

/** Checks a cluster file's text, YAML or JSON, and throws a `ClusterFileError` with all that is wrong in it. */
export function parseCluster(text: string, options: ParseOptions = {}): Cluster {
  const { file = "cluster.yaml", directory = dirname(file) } = options;
  const source = checkFile(fileSchema, text, file);
  const { value, locate } = source;
  const errors = findErrors(value);
  if (errors.length > 0) throw new ClusterFileError(errors.map(locate));
  const { kubelet: _inEachPool, ...spec } = value.spec;
  const cluster: Cluster = {
    name: value.metadata.name,
    directory: resolve(directory),
    ...spec,
    kubernetes: resolveKubernetes(value),
    pools: resolvePools(value),
    network: resolveNetwork(value.spec),
    api: resolveApi(value),
    openstack: resolveOpenStack(value.spec),
    artifacts: resolveArtifacts(value.spec),
    warnings: findWarnings(value).map(locate),
  };
  sources.set(cluster, source);
  return cluster;
}

/** For a command that runs with no file: every default, and one host that stands for none. */
export function defaultCluster(version: string): Cluster {
  const spec = { kubernetes: { version }, pools: [{ name: "any", role: "control-plane", hosts: ["any"] }] };
  return parseCluster(JSON.stringify({ apiVersion: "keeladm/v1", kind: "Cluster", metadata: { name: "any" }, spec }));
}

/** Reads and checks a cluster file. `-` is standard input. */
export async function loadCluster(path: string): Promise<Cluster> {
  const text = await readUserFile(path, "Name a file with -f, or write one with `keeladm init`.");
  return parseCluster(text, { file: displayName(path) });
}
