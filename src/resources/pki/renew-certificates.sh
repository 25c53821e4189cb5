#!/bin/bash
# Renews the control plane's certificates
set -euo pipefail
: "${authority_keys[@]:?}" "${restart_due:?}" "${kubeadm_config:?}"

for key in "${authority_keys[@]}"; do
  [[ -e $key ]] || { echo "$key is missing; an external CA's certificates are renewed by its owner" >&2; exit 1; }
done
touch "$restart_due"
kubeadm certs renew all --config "$kubeadm_config"
