import { createPublicKey } from "node:crypto";
import { readTextFile, writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { apiServerName } from "../../clients/kube/client.ts";
import { derivedFiles } from "../../kubeadm/control-plane-files.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths, nodeLocalEndpoint } from "../../kubeadm/paths.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile } from "../../node/records.ts";
import { readExisting } from "../../resources/pki/named-files.ts";
import { donorOf, lostFiles, serviceAccountKey, serviceAccountPublicKey } from "../planner/lost-files.ts";
import { targetOf, type ActionContext } from "./context.ts";
import { kubeadmFile } from "./kubeadm-files.ts";
import { renewKubeletCertificate } from "./renew-kubelet-certificate.ts";

// kubeadm refuses to work beside half of a pair, which is of no use by itself.
const remakeScript = `
rm -f -- "\${@:3}"
kubeadm init phase "$1" "$2" --config ${nodePaths.kubeadmConfig}`;

/** What runs has read these files already, and what has failed for want of one is started again by itself. */
export async function restoreFiles(context: ActionContext): Promise<void> {
  const { situation } = context;
  const { node, facts, host } = await targetOf(context);
  const lost = lostFiles(node, situation);
  const remade = [...derivedFiles].filter(([, paths]) => paths.some((path) => lost.includes(path)));
  const own = [...remade.flatMap(([, paths]) => paths), kubeadmPaths.kubeletKubeconfig, nodePaths.record];
  for (const path of lost.filter((each) => !own.includes(each)))
    await writeFiles(host, await copyOf(context, host, path));

  const { record } = node;
  if (record?.controlPlane) await writeFiles(host, [kubeadmFile(situation, node, record.controlPlane)]);
  for (const [phase, paths] of remade)
    await run(host, exclusively(script(remakeScript, ...phase.split(" "), ...paths)));
  if (record && lost.includes(nodePaths.record)) await writeFiles(host, [recordFile("record", record)]);
  if (!lost.includes(kubeadmPaths.kubeletKubeconfig)) return;
  if (!facts.certificates.some(({ kind }) => kind === "kubelet")) await renewKubeletCertificate(context);
  const ca = await readTextFile(host, kubeadmPaths.ca);
  await writeFiles(host, [kubeletKubeconfig(situation.configuration.controlPlaneEndpoint, ca)]);
}

async function copyOf(
  { session, situation }: ActionContext,
  host: Host,
  path: string,
): Promise<HostFile<string | Uint8Array>[]> {
  const donor = donorOf(path, situation);
  if (donor) return readExisting(await session.host(donor), [path]);
  if (path !== serviceAccountPublicKey) return [{ path, content: await readTextFile(host, nodePaths.ca), mode: 0o644 }];
  const holder = donorOf(serviceAccountKey, situation);
  const key = await readTextFile(holder ? await session.host(holder) : host, serviceAccountKey);
  return [{ path, content: createPublicKey(key).export({ type: "spki", format: "pem" }) }];
}

/** As kubeadm leaves it: it points to the certificate that the kubelet renews. */
function kubeletKubeconfig(endpoint: string | undefined, ca: string): HostFile {
  const cluster = {
    server: `https://${endpoint ?? nodeLocalEndpoint}`,
    ...(endpoint === undefined && { "tls-server-name": apiServerName }),
    "certificate-authority-data": btoa(ca),
  };
  const user = { "client-certificate": kubeadmPaths.kubeletCertificate, "client-key": kubeadmPaths.kubeletCertificate };
  const content = toYaml({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "default-cluster", cluster }],
    users: [{ name: "default-auth", user }],
    contexts: [{ name: "default-context", context: { cluster: "default-cluster", user: "default-auth" } }],
    "current-context": "default-context",
  });
  return { path: kubeadmPaths.kubeletKubeconfig, content };
}
