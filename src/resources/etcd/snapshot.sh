#!/bin/bash
# snapshot KIND KEEP: saves etcd as KIND-TIME.db, keeps the newest KEEP of that kind, and prints the new one's path.
set -euo pipefail
: "${snapshots_dir:?}" "${etcd_pki:?}"

umask 077
# Any user can listen on the port while etcd is away, and must not get a program run as root for it.
etcd=$(etcd_process_id) && [[ -O /proc/$etcd ]] || { echo "etcd does not run here" >&2; exit 1; }
mkdir -p "$snapshots_dir" && cd "$snapshots_dir"
file=$PWD/$1-$(date -u +%Y%m%dT%H%M%SZ).db
trap 'rm -f "$file.part"' EXIT
# In an IPv6 cluster it does not listen on 127.0.0.1.
endpoint=$(grep -zoP -m1 '^--listen-client-urls=\K[^,]+' "/proc/$etcd/cmdline" | tr -d '\0')
# The running member's own client is always of the right version, and needs nothing mounted or started.
"/proc/$etcd/root/usr/local/bin/etcdctl" --endpoints "$endpoint" \
  --cacert "$etcd_pki/ca.crt" --cert "$etcd_pki/healthcheck-client.crt" --key "$etcd_pki/healthcheck-client.key" \
  snapshot save "$file" >&2
printf '%s\n' "$1"-*.db | head -n "-$2" | xargs -r rm --
echo "$file"
