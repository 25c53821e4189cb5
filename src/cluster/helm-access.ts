import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { partOf, streamOf, type Bundle, type BundlePart } from "../artifacts/bundle-file.ts";
import { inTemporaryFolder } from "../clients/host/this-machine.ts";
import { withLocalPort } from "../clients/host/tunnel.ts";
import { apiServerName } from "../clients/kube/client.ts";
import { renderKubeconfig } from "../clients/kube/kubeconfig.ts";
import { ports } from "../kubeadm/paths.ts";
import { issueLogin } from "../node/client-certificate.ts";
import { chartName, isRemote, type HelmAccess } from "../resources/addons/helm.ts";
import type { HelmChart } from "../spec/cluster.ts";
import type { Situation } from "../state/cluster-state.ts";
import { readableBundles } from "../state/observed.ts";
import { apiOf, keyHolder, type ActionContext } from "./actions/context.ts";

type Context = Pick<ActionContext, "session" | "situation">;

export function bundledChart(situation: Situation, helm: HelmChart): { bundle: Bundle; part: BundlePart } | undefined {
  return readableBundles(situation).flatMap((bundle) => {
    const part = partOf(bundle, "chart", chartName(helm));
    return part ? [{ bundle, part }] : [];
  })[0];
}

/** With a bundle in the file, Helm is not let out to the network. */
export const isOutOfReach = (situation: Situation, helm: HelmChart): boolean =>
  Boolean(situation.bundles?.length) && isRemote(helm) && !bundledChart(situation, helm);

/** Takes the chart out of a bundle, if one holds it. */
export async function withChart<T>(
  context: Context,
  helm: HelmChart,
  work: (access: HelmAccess, helm: HelmChart) => Promise<T>,
): Promise<T> {
  const found = bundledChart(context.situation, helm);
  if (!found) return withHelm(context, (access) => work(access, helm));
  return inTemporaryFolder(async (folder) => {
    const chart = join(folder, "chart.tgz");
    await writeFile(chart, streamOf(await context.session.supply.verified(found.bundle), found.part).open());
    return withHelm(context, (access) => work(access, { ...helm, chart, repo: undefined, version: undefined }));
  });
}

/** Helm reads its login from a file. So it gets one that soon expires, in case a killed run leaves that file behind. */
export async function withHelm<T>(context: Context, work: (access: HelmAccess) => Promise<T>): Promise<T> {
  const { session, situation } = context;
  const host = await session.host(keyHolder(situation));
  const name = "keeladm-helm";
  const { ca, ...user } = await issueLogin(host, { user: name, groups: ["kubeadm:cluster-admins"], seconds: 1800 });
  const api = await apiOf(context);
  const environment = await session.supply.environment();
  return withLocalPort(host, ports.balancer, (port) => {
    const server = `https://127.0.0.1:${port}`;
    const kubeconfig = renderKubeconfig({ name, userName: name, server, tlsServerName: apiServerName, ca, user });
    return work({ api, kubeconfig, environment, signal: session.signal });
  });
}
