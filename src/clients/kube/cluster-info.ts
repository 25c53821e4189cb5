// The kubeconfig with no user from which a joining node learns the cluster's CA.
import { parseDocument } from "yaml";
import type { KubeClient } from "./client.ts";
import type { ConfigMap } from "./objects.ts";

const path = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const field = ["clusters", 0, "cluster", "certificate-authority-data"];

const read = async (api: KubeClient): Promise<ReturnType<typeof parseDocument>> =>
  parseDocument((await api.send<ConfigMap>({ path })).data?.kubeconfig ?? "");

export const readPublishedCa = async (api: KubeClient): Promise<string> =>
  atob((await read(api)).getIn(field) as string);

export async function publishCa(api: KubeClient, ca: string): Promise<void> {
  const kubeconfig = await read(api);
  kubeconfig.setIn(field, btoa(ca));
  await api.patch(path, { data: { kubeconfig: kubeconfig.toString() } });
}
