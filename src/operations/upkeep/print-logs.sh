#!/bin/bash
# Prints the log of a unit, or of a container of kube-system
# Takes NAME LINES, and `follow` or `once`. It follows until its input ends.
set -euo pipefail

name=$1 count=$2
shopt -s nullglob
newest_log() {
  local logs=(/var/log/pods/kube-system_*/"$name"/*.log) path newest=
  for path in "${logs[@]}"; do [[ $newest && $newest -nt $path ]] || newest=$path; done
  echo "$newest"
}
# The runtime puts the time, the stream and a flag before each line.
print_file() { tail "$@" | sed -uE 's/^\S+ \S+ \S+ ?//'; }

log=$(newest_log) unit=$name
[[ $log ]] || systemctl cat -- "$unit" &>/dev/null || unit=keeladm-$name
[[ $log ]] || systemctl cat -- "$unit" &>/dev/null || { echo "it has no unit, and no container of kube-system, named $name" >&2; exit 1; }
journal=(journalctl --no-pager --quiet --output short-iso "--unit=$unit" "--lines=$count")
if [[ $3 == once ]]; then
  if [[ $log ]]; then print_file -n "$count" "$log"; else "${journal[@]}"; fi
  exit
fi

# Each follower is a process group, and so can be ended whole.
set -m
if [[ $log ]]; then print_file -F -n "$count" "$log" & else "${journal[@]}" --follow & fi
trap 'kill -- -$!' EXIT
while read -r -t 1 || (($? > 128)); do
  # A container that starts again has a new file.
  next=$(newest_log)
  [[ $next && $next != "$log" ]] || continue
  kill -- -$! && log=$next
  print_file -F -n +1 "$log" &
done
