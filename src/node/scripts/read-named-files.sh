#!/bin/bash
# Reads files
# Prints a line for each path: its mode and its content in base64, or nothing if it is no regular file.
set -euo pipefail
: "${most_bytes:?}"

for path; do
  if [[ -f $path ]]; then
    (($(stat -Lc %s -- "$path") <= most_bytes)) || { echo "$path is larger than the limit of 16 MiB" >&2; exit 1; }
    stat -L --printf '%a ' -- "$path" && base64 -w0 -- "$path"
  fi
  echo
done
