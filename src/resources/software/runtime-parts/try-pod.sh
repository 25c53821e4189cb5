#!/bin/bash
# Has the kubelet start a pod, and takes it away again
# Takes NAME SECONDS, and the pod on standard input.
set -euo pipefail
: "${kubelet_config:?}"

folder=$(sed -n 's/^staticPodPath: *//p' "$kubelet_config" | tr -d "\"'")
[[ $folder ]] || exit 0
mkdir -p "$folder"
trap 'rm -f "$folder/keeladm-trial.yaml"' EXIT
# The kubelet passes over a file whose name starts with a dot.
cat >"$folder/.keeladm-trial" && mv "$folder/.keeladm-trial" "$folder/keeladm-trial.yaml"

while ((SECONDS < $2)); do
  for id in $(ctr --namespace k8s.io containers list --quiet "labels.\"io.kubernetes.container.name\"==$1" 2>/dev/null); do
    if [[ $(ctr --namespace k8s.io tasks list 2>/dev/null | grep "^$id ") == *RUNNING* ]]; then exit 0; fi
  done
  sleep 0.5
done
journalctl --unit kubelet.service --lines 500 --output cat | grep -F "$1" | grep -oP 'err="\K.*' | tail -n 1 >&2 || true
exit 1
