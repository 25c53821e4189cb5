#!/bin/bash
# Fences a control plane
set -euo pipefail
: "${fenced_dir:?}" "${manifests[@]:?}" "${stopping_order[@]:?}" "${virtual_ip_unit:?}" "${snapshots_unit:?}"
: "${agent_unit:?}"

install -d -m 700 "$fenced_dir"
for path in "${manifests[@]}"; do [[ ! -e $path ]] || mv "$path" "$fenced_dir/"; done
# The kubelet goes too, or it would register with the cluster that has taken this one's place.
for unit in kubelet "$virtual_ip_unit" "$snapshots_unit"; do systemctl disable --quiet --now "$unit" 2>/dev/null || true; done
systemctl start containerd
# The second round ends what the kubelet was starting at that moment.
for pause in 0 1; do
  sleep "$pause"
  for name in "${stopping_order[@]}"; do signal_containers "$name" KILL >/dev/null; done
done
# The agent may be what runs this, so it is last.
systemctl disable --quiet --now --no-block "$agent_unit"
