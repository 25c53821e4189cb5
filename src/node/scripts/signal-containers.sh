#!/bin/bash
# Defines signal_containers NAME SIGNAL
# It signals the containers of that name in kube-system, and prints the ids of those that ran.

signal_containers() {
  local id filter="labels.\"io.kubernetes.pod.namespace\"==kube-system,labels.\"io.kubernetes.container.name\"==$1"
  for id in $(ctr --namespace k8s.io containers list --quiet "$filter"); do
    if ctr --namespace k8s.io tasks kill --signal "$2" "$id" 2>/dev/null; then echo "$id"; fi
  done
}
