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

# Takes SECONDS and a command, and waits at most so long for that to fail.
wait_while() {
  local end=$((SECONDS + $1))
  while ((SECONDS < end)) && "${@:2}" &>/dev/null; do sleep 0.5; done
}

# containerd cannot talk to a shim that is newer than itself, and would start its containers a second time. So they end
# first, and the kubelet then starts those pods again.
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
  wait_while 30 pgrep --parent "$parents"
  pkill -KILL --parent "$parents" || true
  # A shim clears up after its containers, and ends by itself if containerd still runs.
  wait_while 10 ps --pid "$parents"
  kill -KILL "${shims[@]}" 2>/dev/null || true
fi

systemctl daemon-reload
systemctl reset-failed containerd.service 2>/dev/null || true
# Not a stop and a start: Docker's unit may require containerd's, and would stay down.
systemctl restart containerd.service 2>/dev/null || fail "containerd does not start"
[[ ${1:-} == joined ]] || exit 0
systemctl start kubelet.service
[[ $(ctr plugins list id==cri) =~ \ ok\ *$ ]] || fail "containerd does not serve Kubernetes"
