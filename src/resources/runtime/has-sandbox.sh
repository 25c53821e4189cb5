#!/bin/bash
# Says whether a component's pod has a sandbox that runs
set -euo pipefail

tasks=$(ctr --namespace k8s.io tasks list)
filter="labels.\"io.cri-containerd.kind\"==sandbox,labels.tier==control-plane,labels.component==$1"
for id in $(ctr --namespace k8s.io containers list --quiet "$filter"); do
  if grep -q "^$id .*RUNNING" <<<"$tasks"; then echo yes; fi
done
