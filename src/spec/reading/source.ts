// The way back from a cluster to its file, for the checks that only some commands make.
import { UsageError } from "../../errors.ts";
import type { CheckedFile } from "../checked-file.ts";
import type { Cluster, FileProblem } from "../cluster.ts";
import { ClusterFileError, type Finding, type Path } from "../file-error.ts";
import type { ClusterFile } from "../schema.ts";

/** Not a part of the cluster, so that two files which say the same give equal ones. A program's own copy has none. */
export const sources = new WeakMap<Cluster, CheckedFile<ClusterFile>>();

export const isWritten = (cluster: Cluster, path: Path): boolean => sources.get(cluster)?.has(path) ?? false;

/** Throws for the findings that are errors, and returns the warnings. */
export function refuse(cluster: Cluster, findings: readonly Finding[]): FileProblem[] {
  // What all pools share is found once for each.
  const distinct = [...new Map(findings.map((each) => [JSON.stringify([each.path, each.message]), each])).values()];
  const [errors, source] = [distinct.filter(({ warns }) => !warns), sources.get(cluster)];
  if (errors.length === 0) return source ? distinct.map(source.locate) : [];
  throw source
    ? new ClusterFileError(errors.map(source.locate))
    : new UsageError(errors.map(({ message }) => message).join("\n"));
}
