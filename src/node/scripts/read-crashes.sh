#!/bin/bash
# Prints the restarts and last logs of the kubelet and components
: "${components[@]:?}"

set +e
shopt -s nullglob
printf '\0kubelet\0%s\0' "$(systemctl show --value --property NRestarts kubelet)"
journalctl --unit kubelet --boot --lines 300 --output cat --no-pager
# shellcheck disable=SC2010 # The kubelet's names are plain, and ls sorts by time.
for name in "${components[@]}"; do
  pod=$(ls -dt /var/log/pods/kube-system_"$name"-*/"$name" /dev/null | grep -m1 pods) || continue
  # The kubelet numbers a container's logs by its restarts. The newest may be of an attempt that has not failed yet.
  mapfile -t logs < <(ls "$pod" | grep -x '[0-9]*\.log' | sort -rn)
  ((${#logs[@]})) || continue
  printf '\0%s\0%s\0' "$name" "${logs[0]%.log}"
  tail -n 400 "$pod/${logs[1]:-${logs[0]}}" | cut -d ' ' -f 4-
done
true
