import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { KeeladmError } from "../errors.ts";
import { attempt, lastLines } from "../host/run.ts";
import { thisMachine } from "../host/this-machine.ts";
import type { KubeClient } from "../kube/client.ts";
import type { KubeObject } from "../kube/objects.ts";
import type { HelmChart } from "../spec/cluster.ts";

/** How the user's own Helm, with their logins and caches, reaches one cluster. */
export interface HelmAccess {
  readonly api: KubeClient;
  readonly kubeconfig: string;
  readonly signal: AbortSignal;
}

export async function installRelease(access: HelmAccess, name: string, helm: HelmChart): Promise<void> {
  const { chart, repo, version, namespace, values, wait } = helm;
  await forgetUnfinished(access.api, name, namespace);
  const flags = [
    `--namespace=${namespace}`,
    "--create-namespace",
    // With no values given, Helm would keep those of the last revision.
    "--reset-values",
    "--values=-",
    ...(repo ? [`--repo=${repo}`] : []),
    ...(version ? [`--version=${version}`] : []),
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

async function runHelm({ kubeconfig, signal }: HelmAccess, args: readonly string[], input: string): Promise<void> {
  const folder = await mkdtemp(join(tmpdir(), "keeladm-"));
  try {
    const path = join(folder, "kubeconfig");
    await writeFile(path, kubeconfig, { mode: 0o600 });
    // These would send Helm to another cluster, or keep its releases elsewhere.
    const overrides = Object.keys(process.env).filter((name) => /^HELM_(KUBE|DRIVER)/.test(name));
    const env = {
      ...Object.fromEntries(overrides.map((name) => [name, undefined])),
      KUBECONFIG: path,
      KUBECACHEDIR: folder,
    };
    const { status, stderr } = await attempt(thisMachine({ signal, env }), ["helm", ...args], { input });
    if (status !== 0) throw new KeeladmError([`helm ${args[0]} failed`, ...lastLines(stderr, 8)].join("\n"));
  } finally {
    await rm(folder, { recursive: true });
  }
}
