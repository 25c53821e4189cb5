import { script, type Host } from "../clients/host/host.ts";
import { run } from "../clients/host/run.ts";
import { components, kubeadmPaths } from "../kubeadm/paths.ts";
import { nodePaths, units } from "../node/paths.ts";

const lineLimit = 2000;
const journal = (unit: string): string => `journalctl --unit ${unit} --lines ${lineLimit} --no-pager`;
const podLog = (name: string): string => `tail -v -n ${lineLimit} /var/log/pods/kube-system_${name}-*/*/*.log`;
const kubectl = (args: string): string =>
  `[[ ! -e ${kubeadmPaths.adminConfig} ]] || kubectl --kubeconfig ${kubeadmPaths.adminConfig} --cache-dir= --request-timeout 10s ${args}`;

const commands: Record<string, string> = {
  "system.txt":
    "uname -a; cat /etc/os-release; date; uptime; free -m; df -h / /var/lib/kubelet; systemctl --failed --no-pager",
  "network.txt": "ip address; ip route; ip -6 route; ss -ltn; iptables -t nat -S; ip6tables -t nat -S",
  "containers.txt": "ctr --namespace k8s.io containers list; ctr --namespace k8s.io images list --quiet",
  "records.txt": `tail -v -n +1 ${[nodePaths.identity, nodePaths.founding, nodePaths.record, nodePaths.balancerConfig, nodePaths.cniConfig].join(" ")}`,
  "kubelet-config.txt": `tail -v -n +1 ${kubeadmPaths.kubeletConfig} ${kubeadmPaths.kubeletFlags}`,
  "manifests.txt": `tail -v -n +1 ${components.map((name) => `${kubeadmPaths.manifests}/${name}.yaml`).join(" ")}`,
  "cluster.txt": kubectl("get nodes,pods --all-namespaces --output wide"),
  "events.txt": kubectl("get events --namespace kube-system"),
  "kubeadm.log": `cat ${nodePaths.runtime}/kubeadm.log`,
  "kubelet.log": journal("kubelet"),
  "containerd.log": journal("containerd"),
  "agent.log": journal(units.agent),
  "virtual-ip.log": journal(units.virtualIp),
  "packages.log": `cat ${nodePaths.state}/packages.log`,
  "balancer.log": journal(units.balancer),
  ...Object.fromEntries([...components, "kube-proxy", "coredns"].map((name) => [`${name}.log`, podLog(name)])),
};

const evidenceScript = [
  "set +e",
  ...Object.entries(commands).map(
    ([name, command]) => `printf '\\0${name}\\0'; { ${command}; } 2>/dev/null | tr -d '\\0' | tail -c 2M`,
  ),
  "true",
].join("\n");

/** A host's logs and state, by the name of the file to keep each in. */
export async function gatherEvidence(host: Host): Promise<Map<string, string>> {
  const parts = [...(await run(host, script(evidenceScript))).matchAll(/\0([\w.-]+)\0([^\0]+)/g)];
  return new Map(
    parts.flatMap(([, name = "", text = ""]) => (Object.hasOwn(commands, name) ? [[name, text] as const] : [])),
  );
}
