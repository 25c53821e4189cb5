#!/bin/bash
# Writes files
# Each is given as PATH MODE SIZE, and their contents follow one another on standard input.
set -euo pipefail

umask 077
while (($#)); do
  path=$1 mode=$2 size=$3 && shift 3
  (umask 022 && mkdir -p -- "${path%/*}")
  part=${path%/*}/.${path##*/}.$$
  trap 'rm -f -- "$part"' EXIT
  dd of="$part" bs=64K count="$size" iflag=count_bytes,fullblock conv=fsync status=none
  # A connection that breaks looks like the end of the input.
  [[ $(stat -c %s -- "$part") == "$size" ]] || { echo "$path arrived incomplete" >&2; exit 1; }
  chmod "$mode" -- "$part"
  mv -fT -- "$part" "$path"
done
