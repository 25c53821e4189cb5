#!/bin/bash
# Prints a host's logs and state
# Each section is a file's name between NUL bytes, and then its text.
: "${records[@]:?}" "${kubelet_files[@]:?}" "${manifests[@]:?}" "${pods[@]:?}" "${admin_config:?}" "${runtime_dir:?}"
: "${state_dir:?}" "${agent_unit:?}" "${virtual_ip_unit:?}" "${balancer_unit:?}" "${backups_unit:?}"

set +e
line_limit=2000

section() {
  printf '\0%s\0' "$1"
  "${@:2}" 2>/dev/null | tr -d '\0' | tail -c 2M
}
system() { uname -a; cat /etc/os-release; date; uptime; free -m; df -h / /var/lib/kubelet; systemctl --failed --no-pager; }
network() { ip address; ip route; ip -6 route; ss -ltn; iptables -t nat -S; ip6tables -t nat -S; }
containers() { ctr --namespace k8s.io containers list; ctr --namespace k8s.io images list --quiet; }
as_admin() { [[ ! -e $admin_config ]] || kubectl --kubeconfig "$admin_config" --cache-dir= --request-timeout 10s "$@"; }
journal() { journalctl --unit "$1" --lines "$line_limit" --no-pager; }

section system.txt system
section network.txt network
section containers.txt containers
section records.txt tail -v -n +1 "${records[@]}"
section kubelet-config.txt tail -v -n +1 "${kubelet_files[@]}"
section manifests.txt tail -v -n +1 "${manifests[@]}"
section cluster.txt as_admin get nodes,pods --all-namespaces --output wide
section events.txt as_admin get events --namespace kube-system
section kubeadm.log cat "$runtime_dir/kubeadm.log"
section kubelet.log journal kubelet
section containerd.log journal containerd
section agent.log journal "$agent_unit"
section virtual-ip.log journal "$virtual_ip_unit"
section backups.log journal "$backups_unit"
section packages.log cat "$state_dir/packages.log"
section balancer.log journal "$balancer_unit"
for name in "${pods[@]}"; do
  section "$name.log" tail -v -n "$line_limit" /var/log/pods/kube-system_"$name"-*/*/*.log
done
true
