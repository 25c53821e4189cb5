#!/bin/bash
# Stops the host's own kubelet, and notes what it was
set -euo pipefail
: "${kubelet_found:?}" "${kubelet_enabled:?}" "${kubelet_started:?}"

if [[ ! -e $kubelet_found ]]; then
  ! systemctl is-enabled --quiet kubelet.service || touch "$kubelet_enabled"
  # One that has no configuration fails and is restarted without end, and so is mostly "activating".
  [[ $(systemctl is-active kubelet.service) != activ* ]] || touch "$kubelet_started"
  touch "$kubelet_found"
fi
[[ $(systemctl is-enabled kubelet.service) != enabled ]] || systemctl disable --quiet kubelet.service
! systemctl cat kubelet.service &>/dev/null || systemctl stop kubelet.service
