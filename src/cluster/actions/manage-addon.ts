import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { installRelease, uninstallRelease, type HelmAccess } from "../../addons/helm.ts";
import { applyManifests, deleteObjects, nameOf, notAmong } from "../../addons/manifests.ts";
import type { WantedAddon } from "../../addons/wanted.ts";
import { installWebhook, uninstallWebhook } from "../../admission/faketime/install.ts";
import { appName } from "../../admission/faketime/names.ts";
import { streamOf } from "../../artifacts/bundle-file.ts";
import { failingAs } from "../../errors.ts";
import { inTemporaryFolder } from "../../host/this-machine.ts";
import { withLocalPort } from "../../host/tunnel.ts";
import { apiServerName, type KubeClient } from "../../kube/client.ts";
import { renderKubeconfig } from "../../kube/kubeconfig.ts";
import { ports } from "../../kubeadm/paths.ts";
import { issueLogin } from "../../node/issue-login.ts";
import type { HelmChart } from "../../spec/cluster.ts";
import { deleteAddonRecord, saveAddonRecord, type AddonRecord } from "../inventory.ts";
import { bundledChart, leftOver } from "../planner/addons.ts";
import { apiOf, keyHolder, type ActionContext } from "./context.ts";

interface Subject {
  readonly position: number;
  readonly wanted: WantedAddon | undefined;
  readonly record: AddonRecord | undefined;
}

function addonOf({ addons, situation, action }: ActionContext): Subject {
  const position = addons.findIndex(({ name }) => name === action.addon);
  return {
    position,
    wanted: addons[position],
    record: situation.api?.addons.find(({ name }) => name === action.addon),
  };
}

export async function installAddon(context: ActionContext): Promise<void> {
  const { wanted, record, position } = addonOf(context);
  if (!wanted) throw new Error(`install-addon was planned for ${context.action.addon}, which is not wanted`);
  const { name, digest } = wanted;
  const api = await apiOf(context);
  const next = {
    name,
    position,
    helmNamespace: "helm" in wanted ? wanted.helm.namespace : undefined,
    objects: [...(record ? leftOver(record, wanted) : []), ...("objects" in wanted ? wanted.objects.map(nameOf) : [])],
  };
  // First, so that what a failed run has made can still be pruned.
  await saveAddonRecord(api, { ...next, digest: "" });
  await install(context, api, wanted).catch(failingAs(`the add-on ${name}`));
  await saveAddonRecord(api, { ...next, digest });
}

async function install(context: ActionContext, api: KubeClient, wanted: WantedAddon): Promise<void> {
  const { session } = context;
  if ("helm" in wanted)
    return withChart(context, wanted.helm, (helm) =>
      withHelm(context, (access) => installRelease(access, wanted.name, helm)),
    );
  if ("objects" in wanted) return applyManifests(api, wanted.objects, session.signal);
  const { warnings } = await installWebhook(api, {}, session.signal);
  for (const text of warnings) session.emit({ type: "warning", text });
}

async function withChart(
  { session, situation }: ActionContext,
  helm: HelmChart,
  use: (helm: HelmChart) => Promise<void>,
): Promise<void> {
  const found = bundledChart(situation, helm);
  if (!found) return use(helm);
  await inTemporaryFolder(async (folder) => {
    const chart = join(folder, "chart.tgz");
    await writeFile(chart, streamOf(await session.supply.verified(found.bundle), found.part).open());
    await use({ ...helm, chart, repo: undefined, version: undefined });
  });
}

export async function removeAddon(context: ActionContext): Promise<void> {
  const { wanted, record } = addonOf(context);
  if (!record) throw new Error(`remove-addon was planned for ${context.action.addon}, which has no record`);
  const { name, helmNamespace } = record;
  const api = await apiOf(context);
  const fail = failingAs(`the add-on ${name}`);
  if (helmNamespace) await withHelm(context, (access) => uninstallRelease(access, name, helmNamespace)).catch(fail);
  if (name === appName) await uninstallWebhook(api, {}, context.session.signal);
  // An object may have moved to another add-on.
  const kept = context.addons.flatMap((addon) => ("objects" in addon ? addon.objects : []));
  await deleteObjects(api, notAmong(record.objects, kept.map(nameOf))).catch(fail);
  if (wanted && "objects" in wanted) await saveAddonRecord(api, { ...record, objects: wanted.objects.map(nameOf) });
  else await deleteAddonRecord(api, name);
}

/** Helm reads its login from a file. So it gets one that soon expires, in case a killed run leaves that file behind. */
async function withHelm(context: ActionContext, work: (access: HelmAccess) => Promise<void>): Promise<void> {
  const { session, situation } = context;
  const host = await session.host(keyHolder(situation));
  const name = "keeladm-helm";
  const { ca, ...user } = await issueLogin(host, { user: name, groups: ["kubeadm:cluster-admins"], seconds: 1800 });
  const api = await apiOf(context);
  const environment = await session.supply.environment();
  await withLocalPort(host, ports.balancer, (port) => {
    const server = `https://127.0.0.1:${port}`;
    const kubeconfig = renderKubeconfig({ name, userName: name, server, tlsServerName: apiServerName, ca, user });
    return work({ api, kubeconfig, environment, signal: session.signal });
  });
}
