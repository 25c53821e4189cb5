#!/bin/bash
# Waits until the kubelet has cleared away static pods
# Takes COMPONENT... A static pod that arrives before its predecessor has gone is put off for ten seconds or more.
set -euo pipefail

shopt -s nullglob
for name; do
  # A static pod's UID has 32 characters.
  while pods=(/var/lib/kubelet/pods/????????????????????????????????/containers/"$name"/) && ((${#pods[@]} && SECONDS < 10)); do
    sleep 0.2
  done
done
