import { script, type Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { shell } from "../clients/host/shell.ts";
import { components, kubeadmPaths, manifestPath } from "../kubeadm/paths.ts";
import { nodePaths, units } from "../node/paths.ts";
import { snapshotService } from "../resources/backups/paths.ts";
import evidenceText from "./evidence.sh";

const pods = [...components, "kube-proxy", "coredns"];

const evidenceScript = shell(evidenceText, {
  records: [nodePaths.identity, nodePaths.founding, nodePaths.record, nodePaths.balancerConfig, nodePaths.cniConfig],
  kubelet_files: [kubeadmPaths.kubeletConfig, kubeadmPaths.kubeletFlags],
  manifests: components.map(manifestPath),
  pods,
  admin_config: kubeadmPaths.adminConfig,
  runtime_dir: nodePaths.runtime,
  state_dir: nodePaths.state,
  agent_unit: units.agent,
  virtual_ip_unit: units.virtualIp,
  balancer_unit: units.balancer,
  backups_unit: snapshotService,
});

/** A host must not choose the names of files on this machine. */
const fileNames = new Set([...(evidenceText.match(/(?<=^section )\S+/gm) ?? []), ...pods.map((name) => `${name}.log`)]);

/** A host's logs and state, by the name of the file to keep each in. */
export async function gatherEvidence(host: Host): Promise<Map<string, string>> {
  const parts = [...(await run(host, script(evidenceScript))).matchAll(/\0([\w.-]+)\0([^\0]+)/g)];
  return new Map(parts.flatMap(([, name = "", text = ""]) => (fileNames.has(name) ? [[name, text] as const] : [])));
}
