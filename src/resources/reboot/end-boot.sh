#!/bin/bash
# Reboots the host, unless that boot has ended already
# Takes the boot's id.
set -euo pipefail
: "${boot_id_path:?}" "${api_server_manifest:?}"

[[ $(<"$boot_id_path") == "$1" ]] || exit 0

# A shutdown stops etcd and the API server at once. Without etcd the API server cannot end, and keeps its clients
# waiting until systemd kills it, a minute and a half later.
if [[ -e $api_server_manifest ]]; then
  systemctl stop kubelet
  filter='labels."io.kubernetes.pod.namespace"==kube-system,labels."io.kubernetes.container.name"==kube-apiserver'
  for id in $(ctr --namespace k8s.io containers list --quiet "$filter"); do
    ctr --namespace k8s.io tasks kill "$id" 2>/dev/null || continue
    while [[ $(ctr --namespace k8s.io tasks list | grep "^$id ") == *RUNNING* ]] && ((SECONDS < 30)); do sleep 0.2; done
    ctr --namespace k8s.io tasks kill --signal KILL "$id" 2>/dev/null || true
  done
fi

# By a timer, so that this can still answer.
systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot
