#!/bin/bash
# Has the kubelet take up a new CA
set -euo pipefail
: "${kubelet_kubeconfig:?}" "${serving_certificate:?}" "${balancer_unit:?}"

# Standard input has the CA.
sed -i "s|certificate-authority-data: .*|certificate-authority-data: $(base64 -w0)|" "$kubelet_kubeconfig"
# The kubelet asks for another as it starts.
rm -f "$serving_certificate"
systemctl reload-or-restart "$balancer_unit"
systemctl restart kubelet
