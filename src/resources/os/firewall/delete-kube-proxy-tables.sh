#!/bin/bash
# Deletes kube-proxy's tables
set -euo pipefail

for family in ip ip6; do
  [[ $(nft list chains 2>/dev/null) != *"table $family kube-proxy "* ]] ||
    (blind_nft) <<<"delete table $family kube-proxy" || true
done
