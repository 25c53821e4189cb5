import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { partOf, streamOf, type Bundle, type BundlePart } from "../../artifacts/bundle-file.ts";
import { inTemporaryFolder } from "../../clients/host/this-machine.ts";
import { apiServerName } from "../../clients/kube/client.ts";
import { renderKubeconfig } from "../../clients/kube/kubeconfig.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { HelmChart } from "../../spec/cluster.ts";
import { readableBundles } from "../../state/observed.ts";
import { chartName, isRemote, type HelmAccess } from "./helm.ts";
import type { AddonScope } from "./records.ts";

type Bundles = AddonScope["bundles"];

function bundledChart(bundles: Bundles, helm: HelmChart): { bundle: Bundle; part: BundlePart } | undefined {
  return readableBundles({ bundles }).flatMap((bundle) => {
    const part = partOf(bundle, "chart", chartName(helm));
    return part ? [{ bundle, part }] : [];
  })[0];
}

/** With a bundle in the file, Helm is not let out to the network. */
export const isOutOfReach = (bundles: Bundles, helm: HelmChart): boolean =>
  bundles.length > 0 && isRemote(helm) && !bundledChart(bundles, helm);

/** Takes the chart out of a bundle, if one holds it. */
export async function withChart<T>(
  context: ChangeContext,
  bundles: Bundles,
  helm: HelmChart,
  work: (access: HelmAccess, helm: HelmChart) => Promise<T>,
): Promise<T> {
  const found = bundledChart(bundles, helm);
  if (!found) return withHelm(context, (access) => work(access, helm));
  return inTemporaryFolder(async (folder) => {
    const chart = join(folder, "chart.tgz");
    await writeFile(chart, streamOf(await context.supply.verified(found.bundle), found.part).open());
    return withHelm(context, (access) => work(access, { ...helm, chart, repo: undefined, version: undefined }));
  });
}

/** Helm reads its credentials from a file. So it gets some that soon expire, in case a killed run leaves that file behind. */
export async function withHelm<T>(
  { controlPlane, supply, signal }: ChangeContext,
  work: (access: HelmAccess) => Promise<T>,
): Promise<T> {
  const name = "keeladm-helm";
  const { ca, ...user } = await controlPlane.issueCertificate({
    user: name,
    groups: ["kubeadm:cluster-admins"],
    seconds: 1800,
  });
  const [api, environment] = [await controlPlane.api(), await supply.environment()];
  return controlPlane.withLocalPort((port) => {
    const server = `https://127.0.0.1:${port}`;
    const kubeconfig = renderKubeconfig({ name, userName: name, server, tlsServerName: apiServerName, ca, user });
    return work({ api, kubeconfig, environment, signal });
  });
}
