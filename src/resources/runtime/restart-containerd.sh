#!/bin/bash
# Restarts containerd
# If it does not serve Kubernetes then, it prints why, and gets its own settings back.
set -euo pipefail
: "${last_change:?}" "${containerd_restart_due:?}"

touch "$last_change"
systemctl daemon-reload
# Not a stop and a start: Docker's unit may require containerd's, and would stay down.
if systemctl restart containerd.service && [[ $(ctr plugins list id==cri) =~ \ ok\ *$ ]]; then
  rm -f "$containerd_restart_due"
else
  journalctl --unit containerd.service --lines 200 --output cat | grep -E '^containerd: |failed to load plugin.*cri' | tail -n 1 || true
  put_back '*.toml'
  systemctl reset-failed containerd.service && systemctl restart containerd.service
  rm -f "$containerd_restart_due"
  exit 1
fi
