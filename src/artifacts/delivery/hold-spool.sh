#!/bin/bash
# Keeps a folder for files in transit
# The first line of input is the run's key, and each further one a heartbeat. Prints the folder and the free bytes there.
set -euo pipefail
: "${spools_dir:?}" "${server_id:?}" "${grace_seconds:?}"

folder=$spools_dir/$$
trap 'rm -rf -- "$folder"; rmdir --ignore-fail-on-non-empty -- "$spools_dir"' EXIT
# A host that lost its power has left one.
for old in "$spools_dir"/*; do [[ $old != "$folder" && -d /proc/${old##*/} ]] || rm -rf -- "$old"; done
install -d -m 755 -- "$spools_dir"
# The Rust coreutils' install takes no group that has no name.
install -d -m 750 -- "$folder"
chown "0:$server_id" -- "$folder"
IFS= read -r key
(umask 022 && printf '%s\n' "$key" >"$folder/key")
echo "$folder $(($(stat -f -c '%a * %S' -- "$folder")))"
while read -r -t "$grace_seconds"; do :; done
