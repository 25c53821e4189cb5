#!/bin/bash
# Makes the serving certificates anew
set -euo pipefail
: "${runtime_dir:?}" "${pki_dir:?}" "${kubeadm_config:?}"

# kubeadm keeps a certificate that exists, so it works on a copy of the folder from which these are missing.
copy=$runtime_dir/pki
rm -rf "$copy" && install -d -m 700 "$runtime_dir" && cp -a "$pki_dir" "$copy"
trap 'rm -rf "$copy"' EXIT
for name in apiserver etcd/server etcd/peer; do
  rm -f "$copy/$name".{crt,key}
  unshare --mount sh -c "mount --bind $copy $pki_dir && kubeadm init phase certs ${name/\//-} --config $kubeadm_config"
  append_chain "$copy"
  for file in "$name".{key,crt}; do cp -a "$copy/$file" "$pki_dir/$file.new"; done
  for file in "$name".{key,crt}; do mv "$pki_dir/$file"{.new,}; done
done
