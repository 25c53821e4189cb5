#!/bin/bash
# Renews the control plane's certificates
set -euo pipefail
: "${authority_keys[@]:?}" "${renewed_paths[@]:?}" "${restart_due:?}" "${kubeadm_config:?}" "${runtime_dir:?}" "${kubernetes_dir:?}"

for key in "${authority_keys[@]}"; do
  [[ -e $key ]] || { echo "$key is missing; an external CA's certificates are renewed by its owner" >&2; exit 1; }
done
touch "$restart_due"
# An API server loads a certificate at once. So kubeadm works on a copy, where each is completed first.
copy=$runtime_dir/kubernetes
rm -rf "$copy" && install -d -m 700 "$runtime_dir" "$copy" "$copy/pki"
trap 'rm -rf "$copy"' EXIT
cp -pL "$kubernetes_dir"/*.conf "$copy" && cp -aL "$kubernetes_dir/pki/." "$copy/pki"
unshare --mount sh -c "mount --bind $copy $kubernetes_dir && kubeadm certs renew all --config $kubeadm_config"
append_chain "$copy/pki"
# kubeadm embeds only the first CA of the file, which has two while one is rotated.
sed -i "s|certificate-authority-data: .*|certificate-authority-data: $(base64 -w0 "$copy/pki/ca.crt")|" "$copy"/*.conf
renewed=()
for path in "${renewed_paths[@]}"; do [[ ! -e $path ]] || renewed+=("$path"); done
for path in "${renewed[@]}"; do cp -p "$copy${path#"$kubernetes_dir"}" "$path.new"; done
sync "${renewed[@]/%/.new}"
for path in "${renewed[@]}"; do mv "$path"{.new,}; done
