import { dirname } from "node:path";
import { kubeletUnit } from "../../artifacts/runtime-files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { shell } from "../../clients/host/shell.ts";
import { localApiAddresses } from "../../kubeadm/hosted/gateway.ts";
import { containerdSocket } from "../../kubeadm/node-configuration.ts";
import { apiServerPaths, kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { setAsideFunctions } from "../../node/set-aside.ts";
import { policyTable } from "../../policy/chains.ts";
import { backupPaths } from "../backups/paths.ts";
import { placeFiles } from "../files/placed-files.ts";
import { bridgeName, natChain, routeProtocol } from "../network/pod-network.ts";
import { restoreOs } from "../os/configure.ts";
import blindNftFunction from "../os/firewall/blind-nft.sh";
import { restoreOriginalsFunction } from "../runtime/originals.ts";
import { managedPaths } from "../services/managed-files.ts";
import forgetText from "./forget.sh";
import leaveText from "./leave.sh";

const leaveScript = shell(
  leaveText,
  {
    state_dir: nodePaths.state,
    pending_record: nodePaths.pendingRecord,
    node_record: nodePaths.record,
    founding_record: nodePaths.founding,
    agent_unit: units.agent,
    units: Object.values(units),
    cri_socket: containerdSocket,
    route_protocol: routeProtocol,
    bridge_name: bridgeName,
    nat_chain: natChain,
    policy_table: policyTable,
    plugin_link: nodePaths.cniPluginLink,
    metadata_guard: nodePaths.metadataGuard,
    local_api_addresses: Object.values(localApiAddresses),
    removed_paths: [
      nodePaths.cniConfig,
      nodePaths.settings,
      nodePaths.runtime,
      ...managedPaths,
      nodePaths.previous,
      nodePaths.patches,
      nodePaths.kubeadmConfig,
      nodePaths.restartDue,
      nodePaths.encryptionStep,
      apiServerPaths.settings,
      nodePaths.redirect,
      nodePaths.fenced,
      backupPaths.settings,
      backupPaths.report,
    ],
  },
  setAsideFunctions,
  blindNftFunction,
);

/** Takes Kubernetes off a host that is to join again. Its stamp and its snapshots stay, and its keys and data are set aside. */
export async function clearNode(host: Host, occasion: "rejoin" | "restore" = "rejoin"): Promise<void> {
  await run(host, exclusively(script(leaveScript, occasion)));
}

const forgetScript = shell(
  forgetText,
  {
    kubelet_unit_path: kubeletUnit.path,
    copied_files: nodePaths.copiedFiles,
    etcd_data: kubeadmPaths.etcdData,
    kubernetes_dir: kubeadmPaths.root,
    audit_dir: apiServerPaths.auditLogs,
    generation_dir: dirname(nodePaths.generation),
    state_dir: nodePaths.state,
    identity_record: nodePaths.identity,
    versions_dir: nodePaths.versions,
  },
  restoreOriginalsFunction,
);

/** Leaves the host free for any cluster. It deletes all of this one, so the user must have confirmed that. */
export async function resetNode(host: Host): Promise<void> {
  await placeFiles(host, []);
  await run(host, exclusively(script(leaveScript)));
  await restoreOs(host);
  await run(host, exclusively(script(forgetScript)));
}
