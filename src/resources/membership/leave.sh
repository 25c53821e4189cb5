#!/bin/bash
# Takes Kubernetes off the host
# Given an occasion, it sets the keys and etcd's data aside.
set -euo pipefail
: "${state_dir:?}" "${pending_record:?}" "${node_record:?}" "${founding_record:?}" "${agent_unit:?}" "${units[@]:?}"
: "${cri_socket:?}" "${route_protocol:?}" "${bridge_name:?}" "${nat_chain:?}" "${removed_paths[@]:?}"
: "${policy_table:?}" "${plugin_link:?}" "${metadata_guard:?}" "${local_api_addresses[@]:?}"

(($# == 0)) || copy_keys_aside "$1"
exec >/dev/null
# Marked as half joined, so that if this is cut short it does not pass for a node that has lost only its record.
[[ ! -d $state_dir ]] || touch "$pending_record"
rm -f "$node_record" "$founding_record"
systemctl stop "$agent_unit" 2>/dev/null || true
# A host may have been stamped, and never have got its software.
if hash kubeadm 2>/dev/null && systemctl cat containerd 2>/dev/null; then
  systemctl start containerd
  # With a kubeconfig, kubeadm would wait for an API server that may be gone. The etcd member is keeladm's to remove.
  kubeadm reset --force --kubeconfig /nonexistent --cri-socket "$cri_socket" --skip-phases remove-etcd-member 2>&1 |
    { grep -i -A3 '^error' >&2 || true; }
fi
for unit in "${units[@]}"; do systemctl disable --now --no-reload "$unit" 2>/dev/null || true; done
ip route flush proto "$route_protocol" 2>/dev/null || true
ip -6 route flush proto "$route_protocol" 2>/dev/null || true
for address in "${local_api_addresses[@]}"; do ip address flush dev lo to "$address" 2>/dev/null || true; done
ip link delete "$bridge_name" 2>/dev/null || true
for words in {iptables,ip6tables}' -t nat '{'-D POSTROUTING -j',-F,-X}; do $words "$nat_chain" 2>/dev/null || true; done
# The kubelet's own chains, and kube-proxy's in its iptables mode. No other rule is touched.
for program in iptables ip6tables; do
  for table in filter nat mangle raw; do
    rules=$("$program-save" 2>/dev/null | sed -n "/^\*$table$/,/^COMMIT/p") && [[ $rules == *KUBE-* ]] || continue
    {
      echo "*$table"
      grep -vE '^-A KUBE-' <<<"$rules" | sed -nE 's/^-A (.* -[jg] KUBE-)/-D \1/p'
      for verb in F X; do sed -nE "s/^:(KUBE-[^ ]*).*/-$verb \1/p" <<<"$rules"; done
      echo COMMIT
    } | "$program-restore" --wait --noflush 2>/dev/null || true
  done
done
# An nft that is older than kube-proxy's can empty its table, and crashes on deleting it.
for verb in flush delete; do
  for family in ip ip6; do nft "$verb" table "$family" kube-proxy 2>/dev/null || true; done
done
for family in inet bridge; do
  [[ $(nft list chains 2>/dev/null) != *"table $family $policy_table "* ]] || nft delete table "$family" "$policy_table" ||
    (blind_nft) <<<"delete table $family $policy_table" || true
done 2>/dev/null
[[ ! -e $metadata_guard ]] || "$metadata_guard" off || true
[[ ! -L $plugin_link ]] || rm -f "$(readlink "$plugin_link")" "$plugin_link"
rm -rf /var/lib/cni/networks/keeladm /var/log/pods/* /var/log/containers/* "${removed_paths[@]}"
systemctl daemon-reload
(($# == 0)) || set_etcd_aside "$1"
