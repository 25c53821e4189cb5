#!/bin/bash
# Finds a program that restores a snapshot
# Where the host has none, it prints etcd's version.
set -euo pipefail
: "${etcd_manifests[@]:?}" "${kubeadm_config:?}" "${restorer:?}"

# The data is for the etcd that a manifest names, which is behind kubeadm's in the middle of an upgrade.
image=$(grep -shoP -m1 '^ *(- )?image: \K\S+' "${etcd_manifests[@]}" || true)
[[ $image ]] || image=$(kubeadm config images list --config "$kubeadm_config" | grep '/etcd:')
image=${image%%$'\n'*} root=$(mktemp -d)
trap 'ctr --namespace k8s.io images unmount --rm "$root" &>/dev/null || true; rmdir "$root"' EXIT
# The image's programs run straight from its files, since a container would need devices that a local host lacks.
ctr --namespace k8s.io images mount "$image" "$root" >/dev/null
version=$("$root/usr/local/bin/etcd" --version | sed -n 's/^etcd Version: //p')
for program in "$root"/usr/local/bin/{etcdutl,etcdctl} "$restorer" $(command -v etcdutl); do
  if take "$program" "$version"; then exit; fi
done
echo "$version"
