#!/bin/bash
# Reboots the host, unless that boot has ended already
# Takes the boot's id.
set -euo pipefail
: "${boot_id_path:?}" "${api_server_manifest:?}" "${going_down_path:?}"

[[ $(<"$boot_id_path") == "$1" ]] || exit 0

# A shutdown stops etcd and the API server at once. Without etcd the API server cannot end, and keeps its clients
# waiting until systemd kills it, a minute and a half later.
if [[ -e $api_server_manifest ]]; then
  systemctl stop kubelet
  for id in $(signal_containers kube-apiserver TERM); do
    while [[ $(ctr --namespace k8s.io tasks list | grep "^$id ") == *RUNNING* ]] && ((SECONDS < 30)); do sleep 0.2; done
  done
  signal_containers kube-apiserver KILL >/dev/null
fi

# By a timer, so that this can still answer.
systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1 systemctl reboot
touch "$going_down_path"
