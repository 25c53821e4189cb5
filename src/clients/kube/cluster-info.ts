// The kubeconfig with no user from which a joining node learns the cluster's CA.
import { parseDocument } from "yaml";
import type { KubeClient } from "./client.ts";
import type { ConfigMap } from "./objects.ts";
import { group, rbac } from "./rbac.ts";

const path = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const field = ["clusters", 0, "cluster", "certificate-authority-data"];

const read = async (api: KubeClient): Promise<ReturnType<typeof parseDocument>> =>
  parseDocument((await api.send<ConfigMap>({ path })).data?.kubeconfig ?? "");

export const readPublishedCa = async (api: KubeClient): Promise<string> =>
  atob((await read(api)).getIn(field) as string);

/** kubeadm lets only those read it who have not signed in, and a self-joined node learns a new CA from it. */
const readByNodes = rbac(
  { name: "keeladm:cluster-info", namespace: "kube-public" },
  [{ apiGroups: [""], resources: ["configmaps"], resourceNames: ["cluster-info"], verbs: ["get"] }],
  [group("system:nodes")],
);

export async function publishCa(api: KubeClient, ca: string): Promise<void> {
  for (const manifest of readByNodes) await api.apply(manifest);
  const kubeconfig = await read(api);
  kubeconfig.setIn(field, btoa(ca));
  await api.patch(path, { data: { kubeconfig: kubeconfig.toString() } });
}
