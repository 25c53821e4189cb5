#!/bin/bash
# Restarts containerd on the program that is installed
# Takes "joined" on a node whose kubelet should run.
set -euo pipefail

line_of() { "$1" -v 2>/dev/null | grep -oP -m1 '\d+\.\d+(?=\.\d)' | head -n 1 || true; }
fail() {
  echo "$1" >&2
  journalctl --unit containerd.service --lines 200 --output cat | grep -E '^containerd: |failed to load plugin.*cri' | tail -n 1 >&2 || true
  exit 1
}

# containerd cannot talk to a shim that is newer than itself. It clears up after one that has died, and the kubelet then
# starts that pod again.
installed=$(line_of containerd-shim-runc-v2) shims=()
for pid in $(pgrep --full '^[^ ]*containerd-shim-runc-v2 -namespace k8s\.io ' || true); do
  # A pod may run a containerd of its own.
  [[ /proc/$pid/ns/pid -ef /proc/self/ns/pid ]] || continue
  printf '%s\n' "$(line_of "/proc/$pid/exe")" "$installed" | sort --version-sort --check=quiet || shims+=("$pid")
done
if ((${#shims[@]})); then
  systemctl stop kubelet.service
  parents=$(IFS=, && echo "${shims[*]}")
  pkill -TERM --parent "$parents" || true
  for ((second = 0; second < 30; second++)); do
    pgrep --parent "$parents" >/dev/null || break
    sleep 1
  done
  kill -KILL "${shims[@]}" 2>/dev/null || true
fi

systemctl daemon-reload
systemctl reset-failed containerd.service 2>/dev/null || true
# Not a stop and a start: Docker's unit may require containerd's, and would stay down.
systemctl restart containerd.service 2>/dev/null || fail "containerd does not start"
[[ ${1:-} == joined ]] || exit 0
systemctl start kubelet.service
[[ $(ctr plugins list id==cri) =~ \ ok\ *$ ]] || fail "containerd does not serve Kubernetes"
