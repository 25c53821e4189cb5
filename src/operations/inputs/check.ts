// What `validate`, `plan` and `apply` ask of a cluster beyond its file's form. None of it needs a network.
import { UsageError } from "../../errors.ts";
import { checkForKeeladm } from "../../kubeadm/checks/settings.ts";
import type { Reference } from "../../spec/checks/references.ts";
import type { Cluster, FileProblem } from "../../spec/cluster.ts";
import type { Finding } from "../../spec/file-error.ts";
import { refuse } from "../../spec/reading/source.ts";
import { checkEach, isReadOnDemand, referencesOf, requirePresent } from "./local-files.ts";

const checkContents = (cluster: Cluster, references: readonly Reference[], signal: AbortSignal): Promise<Finding[]> =>
  checkEach(references, async (reference) => {
    await requirePresent(reference, cluster.directory);
    // Loaded only now, since most files name no other, and the readers bring much of the program with them.
    await (await import("./contents.ts")).readAlone(cluster, reference, signal);
  });

/** Throws all that is wrong, and returns the warnings. */
export async function validateCluster(cluster: Cluster, signal: AbortSignal): Promise<FileProblem[]> {
  return refuse(cluster, [
    ...checkForKeeladm(cluster),
    ...(await checkContents(cluster, referencesOf(cluster), signal)),
  ]);
}

const alwaysRead = (cluster: Cluster): Reference[] => referencesOf(cluster).filter((each) => !isReadOnDemand(each));

/** The same before a run, which reads most of the files itself. */
export async function checkBeforeRun(
  cluster: Cluster,
  signal: AbortSignal = new AbortController().signal,
): Promise<FileProblem[]> {
  // The API server's and the backups' are small, and a run would miss them only once it has reached the hosts.
  const isSmall = ({ path }: Reference): boolean => path[1] === "kubernetes" || path[1] === "backups";
  const references = alwaysRead(cluster);
  return refuse(cluster, [
    ...checkForKeeladm(cluster),
    ...(await checkContents(cluster, references.filter(isSmall), signal)),
    ...(await checkEach(
      references.filter((each) => !isSmall(each)),
      (each) => requirePresent(each, cluster.directory),
    )),
  ]);
}

/** Gives a run's failure to read a file the place where the cluster file names it. */
export async function locateFailure(error: unknown, cluster: Cluster, signal: AbortSignal): Promise<never> {
  if (error instanceof UsageError) refuse(cluster, await checkContents(cluster, alwaysRead(cluster), signal));
  throw error;
}
