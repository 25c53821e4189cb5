import { dirname } from "node:path";
import { kubeletUnit } from "../../artifacts/runtime-files.ts";
import { script, type Host } from "../../clients/host/host.ts";
import { exclusively } from "../../clients/host/lock.ts";
import { run } from "../../clients/host/run.ts";
import { containerdSocket } from "../../kubeadm/node-configuration.ts";
import { kubeadmPaths } from "../../kubeadm/paths.ts";
import { nodePaths, units } from "../../node/paths.ts";
import { copyKeysAside, setEtcdAside } from "../../node/set-aside.ts";
import { placeFiles } from "../files/placed-files.ts";
import { bridgeName, natChain, routeProtocol } from "../network/pod-network.ts";
import { restoreOs } from "../os/configure.ts";
import { restoreOriginalsScript } from "../runtime/originals.ts";
import { managedPaths } from "../services/managed-files.ts";

const quietly = "2>/dev/null || true";

// With a kubeconfig, kubeadm would wait for an API server that may be gone. The etcd member is keeladm's to remove.
const leaveScript = `
exec >/dev/null
# Marked as half joined, so that if this is cut short it does not pass for a node that has lost only its record.
[[ ! -d ${nodePaths.state} ]] || touch ${nodePaths.pendingRecord}
rm -f ${nodePaths.record} ${nodePaths.founding}
systemctl stop ${units.agent} ${quietly}
# A host may have been stamped, and never have got its software.
if hash kubeadm 2>/dev/null && systemctl cat containerd 2>/dev/null; then
  systemctl start containerd
  kubeadm reset --force --kubeconfig /nonexistent --cri-socket ${containerdSocket} --skip-phases remove-etcd-member 2>&1 |
    { grep -i -A3 '^error' >&2 || true; }
fi
for unit in ${Object.values(units).join(" ")}; do systemctl disable --now --no-reload $unit ${quietly}; done
ip route flush proto ${routeProtocol} ${quietly}
ip -6 route flush proto ${routeProtocol} ${quietly}
ip link delete ${bridgeName} ${quietly}
for words in {iptables,ip6tables}' -t nat '{'-D POSTROUTING -j',-F,-X}; do $words ${natChain} ${quietly}; done
# The kubelet's own chains, and kube-proxy's in its iptables mode. No other rule is touched.
for program in iptables ip6tables; do
  for table in filter nat mangle raw; do
    rules=$($program-save 2>/dev/null | sed -n "/^\\*$table$/,/^COMMIT/p") && [[ $rules == *KUBE-* ]] || continue
    { echo "*$table"
      grep -vE '^-A KUBE-' <<<"$rules" | sed -nE 's/^-A (.* -[jg] KUBE-)/-D \\1/p'
      for verb in F X; do sed -nE "s/^:(KUBE-[^ ]*).*/-$verb \\1/p" <<<"$rules"; done
      echo COMMIT; } | $program-restore --wait --noflush ${quietly}
  done
done
# An nft that is older than kube-proxy's can empty its table, and crashes on deleting it.
for words in {flush,delete}' table '{ip,ip6}; do nft $words kube-proxy ${quietly}; done
rm -rf /var/lib/cni/networks/keeladm /var/log/pods/* /var/log/containers/* \\
  ${[nodePaths.cniConfig, nodePaths.settings, nodePaths.runtime, ...managedPaths].join(" ")} \\
  ${[nodePaths.previous, nodePaths.patches, nodePaths.kubeadmConfig, nodePaths.restartDue, nodePaths.redirect, nodePaths.fenced].join(" ")}
systemctl daemon-reload`;

/** Takes Kubernetes off a host that is to join again. Its stamp and its snapshots stay, and its keys and data are set aside. */
export async function clearNode(host: Host, occasion: "rejoin" | "restore" = "rejoin"): Promise<void> {
  await run(host, exclusively(script(["", copyKeysAside(occasion), leaveScript, setEtcdAside(occasion)].join("\n"))));
}

// The stamp goes last, so that a reset which is cut short is still recognised as this cluster's to finish.
const forgetScript = `
[[ ! -e ${kubeletUnit.path} ]] || systemctl disable --quiet kubelet ${quietly}${restoreOriginalsScript}
[[ ! -e ${nodePaths.copiedFiles} ]] || xargs -0r rm -f -- <${nodePaths.copiedFiles}
rm -rf ${kubeadmPaths.etcdData}/member ${kubeadmPaths.root}/tmp ${dirname(nodePaths.generation)}
find ${nodePaths.state} -mindepth 1 ! -path ${nodePaths.identity} -delete
rm -rf ${nodePaths.versions} ${nodePaths.state}`;

/** Leaves the host free for any cluster. It deletes all of this one, so the user must have confirmed that. */
export async function resetNode(host: Host): Promise<void> {
  await placeFiles(host, []);
  await run(host, exclusively(script(leaveScript)));
  await restoreOs(host);
  await run(host, exclusively(script(forgetScript)));
}
