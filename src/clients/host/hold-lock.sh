#!/bin/bash
# Holds a lock
# Takes PATH HOLDER WAIT_SECONDS. Each line of input is a heartbeat, and touches the file.
set -euo pipefail
: "${grace_seconds:?}" "${busy_status:?}"

umask 077
exec 9>>"$1"
seen=$(stat -c %y -- "$1")
until flock --wait 0.5 9; do
  # A holder that is seen to be alive is reported at once, and a silent one is outwaited.
  if [[ $SECONDS -ge $3 && $(stat -c %y -- "$1") != "$seen" || $SECONDS -gt $(($3 + grace_seconds + 5)) ]]; then
    cat -- "$1" >&2
    exit "$busy_status"
  fi
done
printf '%s' "$2" >"$1"
echo held
while read -r -t "$grace_seconds"; do printf '%s' "$2" 1<>"$1"; done
