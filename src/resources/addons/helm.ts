import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { attempt, lastLines } from "../../clients/host/run.ts";
import { inTemporaryFolder, thisMachine } from "../../clients/host/this-machine.ts";
import type { KubeClient } from "../../clients/kube/client.ts";
import { KeeladmError } from "../../errors.ts";
import { isOci } from "../../spec/addons.ts";
import type { HelmChart } from "../../spec/cluster.ts";
import { chartObjects, labelsOfNext, readRelease, type ChartObject } from "./release.ts";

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

/** Helm reads this as YAML, which takes some characters that JSON leaves bare for line breaks, and refuses others. */
const valuesText = ({ values }: HelmChart): string =>
  JSON.stringify(values).replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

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
  return runHelm(access, ["template", ...flags, "--", name, helm.chart], valuesText(helm));
}

async function upgradeFlags(access: HelmAccess, helm: HelmChart): Promise<string[]> {
  const isHelm3 = /^v?3\./.test(await runHelm(access, ["version", "--template={{.Version}}"], ""));
  return [
    `--namespace=${helm.namespace}`,
    // With no values given, Helm would keep those of the last revision.
    "--reset-values",
    "--values=-",
    // Helm 4's server-side apply fails for good once an operator or an autoscaler has changed a field of the chart's.
    ...(isHelm3 ? [] : ["--server-side=false"]),
    ...chartFlags(helm),
  ];
}

export async function installRelease(access: HelmAccess, name: string, helm: HelmChart): Promise<void> {
  const labels = labelsOfNext(await readRelease(access.api, name, helm.namespace));
  const flags = [
    ...(await upgradeFlags(access, helm)),
    "--create-namespace",
    `--labels=${labels}`,
    ...(helm.wait ? ["--wait"] : []),
  ];
  await runHelm(access, ["upgrade", "--install", ...flags, "--", name, helm.chart], valuesText(helm));
}

/** The objects that an installed release would have after an upgrade. It changes nothing. */
export async function rehearseUpgrade(access: HelmAccess, name: string, helm: HelmChart): Promise<ChartObject[]> {
  const args = [
    "upgrade",
    ...(await upgradeFlags(access, helm)),
    "--dry-run=server",
    "--output=json",
    "--",
    name,
    helm.chart,
  ];
  const output = await runHelm(access, args, valuesText(helm));
  // Helm reports the pull of a chart from a registry on the same stream.
  const json = output.split("\n").findLast((line) => line.startsWith("{"));
  if (json === undefined) throw new KeeladmError("helm upgrade --dry-run printed no release");
  return chartObjects((JSON.parse(json) as { manifest?: string }).manifest ?? "", helm.namespace);
}

export async function uninstallRelease(access: HelmAccess, name: string, namespace: string): Promise<void> {
  await runHelm(access, ["uninstall", `--namespace=${namespace}`, "--ignore-not-found", "--wait", "--", name], "");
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
