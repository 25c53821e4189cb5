import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { hasCode, messageOf, UsageError } from "../../errors.ts";
import { validateCluster } from "../../operations/inputs/check.ts";
import type { Cluster, Role } from "../../spec/cluster.ts";
import { ClusterFileError, withoutPositions } from "../../spec/file-error.ts";
import { clusterSchema } from "../../spec/json-schema.ts";
import { parseCluster } from "../../spec/load.ts";
import { renderTemplate } from "../../spec/template.ts";
import { clusterOf, showWarnings, type ClusterInvocation, type Invocation } from "../invocation.ts";
import { counted, print, printResult, say } from "../output.ts";

interface InitFlags extends Invocation {
  readonly file: string;
  readonly name: string;
  readonly kubernetesVersion: string;
  readonly controlPlane: readonly string[];
  readonly worker?: readonly string[] | undefined;
  readonly force?: boolean | undefined;
}

/** The schema has no public address, so it lies beside the file. */
const schemaName = "keeladm.schema.json";

export async function init({
  file,
  name,
  kubernetesVersion,
  controlPlane,
  worker = [],
  force,
}: InitFlags): Promise<void> {
  const pools = [
    { name: "control", role: "control-plane", hosts: controlPlane } as const,
    ...(worker.length > 0 ? [{ name: "worker", role: "worker", hosts: worker } as const] : []),
  ];
  const text = renderTemplate({ name, version: kubernetesVersion, pools });
  try {
    showWarnings(parseCluster(text, { file }));
  } catch (error) {
    throw error instanceof ClusterFileError ? withoutPositions(error) : error;
  }
  if (file === "-") return print(text.trimEnd());
  await writeFile(file, `# yaml-language-server: $schema=./${schemaName}\n${text}`, { flag: force ? "w" : "wx" }).catch(
    (error: unknown) => {
      throw hasCode(error, "EEXIST")
        ? new UsageError(`${file} exists already`, { hint: "Name another with -f, or replace it with --force." })
        : new UsageError(`cannot write ${file}: ${messageOf(error)}`, { cause: error });
    },
  );
  await writeFile(join(dirname(file), schemaName), `${JSON.stringify(clusterSchema())}\n`);
  say(
    `Wrote ${file}, and ${schemaName} for editors. Next: keeladm plan${file === "cluster.yaml" ? "" : ` -f ${file}`}`,
  );
}

function countOf({ pools }: Cluster, role: Role): number {
  return pools
    .filter((pool) => pool.role === role)
    .reduce(
      (sum, pool) => sum + (pool.hosts?.length ?? (pool.local ?? pool.openstack ?? pool.provider)?.count ?? 0),
      0,
    );
}

/** Not a part of reading the file: `status` and a rescue need no add-on, and `render` writes for more versions. */
async function applicableClusterOf(flags: ClusterInvocation): Promise<Cluster> {
  const cluster = await clusterOf(flags);
  const warnings = await validateCluster(cluster, flags.signal);
  showWarnings({ ...cluster, warnings });
  return { ...cluster, warnings: [...cluster.warnings, ...warnings] };
}

export async function validate(flags: ClusterInvocation): Promise<void> {
  const cluster = await applicableClusterOf(flags).catch((error: unknown) => {
    if (error instanceof ClusterFileError && flags.output === "json")
      printResult("json", { valid: false, errors: error.problems, problems: error.problems }, String);
    throw error;
  });
  const { name, kubernetes, warnings } = cluster;
  const [controlPlanes, workers] = [countOf(cluster, "control-plane"), countOf(cluster, "worker")];
  const result = { valid: true, name, kubernetesVersion: kubernetes.version, controlPlanes, workers, warnings };
  printResult(
    flags.output,
    result,
    () =>
      `${name} is valid: Kubernetes ${kubernetes.version}, ${counted(controlPlanes, "control plane")}, ${counted(workers, "worker")}`,
  );
}

export function schema(): void {
  printResult("json", clusterSchema(), String);
}
