import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { KeeladmError } from "../errors.ts";
import { attempt, lastLines } from "../host/run.ts";
import { inTemporaryFolder, thisMachine } from "../host/this-machine.ts";
import type { KubeClient } from "../kube/client.ts";
import type { KubeObject } from "../kube/objects.ts";
import { isOci } from "../spec/addons.ts";
import type { HelmChart } from "../spec/cluster.ts";

/** How the user's own Helm, with their logins and caches, reaches one cluster. */
export interface HelmAccess {
  readonly api: KubeClient;
  readonly kubeconfig: string;
  /** The file's proxy. */
  readonly environment: Record<string, string>;
  readonly signal: AbortSignal;
}

export const isRemote = ({ chart, repo }: HelmChart): boolean => repo !== undefined || isOci(chart);
/** How a bundle names a chart. */
export const chartName = ({ chart, repo, version }: HelmChart): string =>
  `${repo ? `${repo}/` : ""}${chart}:${version}`;

const chartFlags = ({ repo, version }: HelmChart): string[] => [
  ...(repo ? [`--repo=${repo}`] : []),
  ...(version ? [`--version=${version}`] : []),
];

/** Returns the path of the chart's archive, which is put in the empty `folder`. */
export async function pullChart(access: Omit<HelmAccess, "api">, helm: HelmChart, folder: string): Promise<string> {
  await runHelm(access, ["pull", `--destination=${folder}`, ...chartFlags(helm), "--", helm.chart], "");
  return join(folder, (await readdir(folder))[0] ?? "");
}

/** The chart's objects as YAML, made with no cluster. */
export function renderChart(
  access: Omit<HelmAccess, "api">,
  name: string,
  helm: HelmChart,
  kubernetesVersion: string,
): Promise<string> {
  const flags = [`--namespace=${helm.namespace}`, `--kube-version=${kubernetesVersion}`, "--skip-tests", "--values=-"];
  return runHelm(access, ["template", ...flags, "--", name, helm.chart], JSON.stringify(helm.values));
}

export async function installRelease(access: HelmAccess, name: string, helm: HelmChart): Promise<void> {
  const { chart, namespace, values, wait } = helm;
  await forgetUnfinished(access.api, name, namespace);
  const flags = [
    `--namespace=${namespace}`,
    "--create-namespace",
    // With no values given, Helm would keep those of the last revision.
    "--reset-values",
    "--values=-",
    ...chartFlags(helm),
    ...(wait ? ["--wait"] : []),
  ];
  await runHelm(access, ["upgrade", "--install", ...flags, "--", name, chart], JSON.stringify(values));
}

export async function uninstallRelease(access: HelmAccess, name: string, namespace: string): Promise<void> {
  await runHelm(access, ["uninstall", `--namespace=${namespace}`, "--ignore-not-found", "--wait", "--", name], "");
}

/** A Helm that was killed leaves its revision pending, and every later one refuses to start. */
async function forgetUnfinished(api: KubeClient, name: string, namespace: string): Promise<void> {
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const labelSelector = `owner=helm,name=${name},status in (pending-install,pending-upgrade,pending-rollback)`;
  const { items } = await api.list(secrets, ({ metadata }: KubeObject) => metadata.name, { labelSelector });
  for (const secret of items) await api.delete(`${secrets}/${secret}`);
}

async function runHelm(
  { kubeconfig, environment, signal }: Omit<HelmAccess, "api">,
  args: readonly string[],
  input: string,
): Promise<string> {
  return inTemporaryFolder(async (folder) => {
    const path = join(folder, "kubeconfig");
    await writeFile(path, kubeconfig, { mode: 0o600 });
    // These would send Helm to another cluster, or keep its releases elsewhere.
    const overrides = Object.keys(process.env).filter((name) => /^HELM_(KUBE|DRIVER)/.test(name));
    const env = {
      ...Object.fromEntries(overrides.map((name) => [name, undefined])),
      ...environment,
      KUBECONFIG: path,
      KUBECACHEDIR: folder,
    };
    const { status, stdout, stderr } = await attempt(thisMachine({ signal, env }), ["helm", ...args], { input });
    if (status !== 0) throw new KeeladmError([`helm ${args[0]} failed`, ...lastLines(stderr, 8)].join("\n"));
    return stdout;
  });
}
