import { createPublicKey } from "node:crypto";
import { readTextFile, writeFiles, type HostFile } from "../../clients/host/files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { apiServerName } from "../../clients/kube/client.ts";
import { onHost } from "../../engine/change.ts";
import type { ChangeContext } from "../../engine/context.ts";
import type { Resource } from "../../engine/resource.ts";
import { derivedFiles } from "../../kubeadm/control-plane-files.ts";
import { toYaml } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths, nodeLocalEndpoint } from "../../kubeadm/paths.ts";
import { kubeadmFile, type KubeadmSettings } from "../../node/kubeadm-files.ts";
import { readExisting } from "../../node/named-files.ts";
import { nodePaths } from "../../node/paths.ts";
import { recordFile, type NodeRecord } from "../../node/records.ts";
import { isMember, type ClusterState, type ListedNode } from "../../state/cluster-state.ts";
import { kubeadmSettingsOf } from "../../state/node-settings.ts";
import { reissueKubeletCertificate } from "./certificates.ts";
import { donorOf, lostFiles, lostKeyProblems } from "./lost-files.ts";
import { chainServingCertificate } from "./renew-certificates.ts";

/** Where a lost file comes from: a control plane that has it, the cluster file, the balancer's copy of the CA, or a private key. */
type Copy = { readonly path: string } & (
  | { readonly donor: string }
  | { readonly content: string }
  | { readonly from: "balancer" }
  | { readonly publicKeyFrom: string }
);

interface Restoration {
  readonly lost: readonly string[];
  readonly copies: readonly Copy[];
  readonly kubeadm: KubeadmSettings | undefined;
  /** kubeadm's phases that make the rest, each with its files. */
  readonly phases: readonly (readonly [string, readonly string[]])[];
  readonly record: NodeRecord | undefined;
  /** Set if the kubelet's kubeconfig is lost. */
  readonly kubelet:
    { readonly name: string; readonly endpoint: string | undefined; readonly hasCertificate: boolean } | undefined;
}

// kubeadm refuses to work beside half of a pair, which is of no use by itself.
const remakeScript = `
rm -f -- "\${@:3}"
kubeadm init phase "$1" "$2" --config ${nodePaths.kubeadmConfig}`;

/** What runs has read these files already, and what has failed for want of one is started again by itself. */
const restoreFiles = onHost<Restoration>(
  "restore-files",
  async (host, { copies, kubeadm, phases, record, kubelet }, context) => {
    for (const copy of copies) await writeFiles(host, await read(copy, host, context));
    if (kubeadm) await writeFiles(host, [kubeadmFile(kubeadm)]);
    for (const [phase, paths] of phases)
      await run(host, exclusively(script(remakeScript, ...phase.split(" "), ...paths)));
    if (phases.length > 0) await chainServingCertificate(host);
    if (record) await writeFiles(host, [recordFile("record", record)]);
    if (!kubelet) return;
    if (!kubelet.hasCertificate) await reissueKubeletCertificate(host, kubelet.name, context);
    await writeFiles(host, [kubeletKubeconfig(kubelet.endpoint, await readTextFile(host, kubeadmPaths.ca))]);
  },
);

async function read(copy: Copy, host: Host, { hostOf }: ChangeContext): Promise<HostFile<string | Uint8Array>[]> {
  const { path } = copy;
  if ("donor" in copy) return readExisting(await hostOf(copy.donor), [path]);
  if ("content" in copy) return [copy];
  if ("from" in copy) return [{ path, content: await readTextFile(host, nodePaths.ca), mode: 0o644 }];
  const key = await readTextFile(await hostOf(copy.publicKeyFrom), kubeadmPaths.serviceAccountKey);
  return [{ path, content: createPublicKey(key).export({ type: "spki", format: "pem" }) }];
}

function restorationOf(node: ListedNode, lost: readonly string[], state: ClusterState): Restoration {
  const { name, record, facts } = node;
  const phases = [...derivedFiles].filter(([, paths]) => paths.some((path) => lost.includes(path)));
  const own = [...phases.flatMap(([, paths]) => paths), kubeadmPaths.kubeletKubeconfig, nodePaths.record];
  const copyOf = (path: string): Copy => {
    const donor = donorOf(path, state);
    if (donor) return { path, donor: donor.name };
    const given = state.apiServerFiles.find((file) => file.path === path);
    if (given) return given;
    if (path !== kubeadmPaths.serviceAccountPublicKey) return { path, from: "balancer" };
    return { path, publicKeyFrom: donorOf(kubeadmPaths.serviceAccountKey, state)?.name ?? name };
  };
  const hasCertificate = facts?.certificates.some(({ kind }) => kind === "kubelet") ?? false;
  return {
    lost,
    copies: lost.filter((path) => !own.includes(path)).map(copyOf),
    kubeadm: record?.controlPlane && kubeadmSettingsOf(state, node, record.controlPlane),
    phases,
    record: lost.includes(nodePaths.record) ? record : undefined,
    kubelet: lost.includes(kubeadmPaths.kubeletKubeconfig)
      ? { name, endpoint: state.configuration.controlPlaneEndpoint, hasCertificate }
      : undefined,
  };
}

/** Rule 9: a lost file is written again, and nothing else is touched for it. */
export const kubernetesFiles: Resource = {
  name: "pki",
  diff: (state) => ({
    changes: state.listed.filter(isMember).flatMap((node) => {
      const lost = lostFiles(node, state);
      return lost.length > 0
        ? restoreFiles(node, restorationOf(node, lost, state), { reason: `it has lost ${lost.join(", ")}` })
        : [];
    }),
    problems: lostKeyProblems(state),
  }),
};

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
