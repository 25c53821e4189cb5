#!/bin/bash
# Writes files
# Each is given as PATH MODE SIZE, and their contents follow one another on standard input.
set -euo pipefail

umask 077
part=
# systemd stops a unit by signalling until it finds no new process there, so it would hit this rm too.
discard() { trap '' TERM && rm -f -- "$part"; }
trap discard EXIT
# With a trap, bash first waits for dd, which could otherwise make the draft after it was discarded.
trap 'discard; exit 143' TERM
while (($#)); do
  path=$1 mode=$2 size=$3 && shift 3
  [[ -d ${path%/*}/ ]] || (umask 022 && mkdir -p -- "${path%/*}")
  drafts=${path%/*}/.${path##*/}.keeladm-
  # A writer that lost its power, or was killed outright, has left its draft.
  for draft in "$drafts"*; do [[ ! -e $draft || -d /proc/${draft##*-} ]] || rm -f -- "$draft"; done
  part=$drafts$$
  said=$(LC_ALL=C dd of="$part" bs=256K count="$size" iflag=count_bytes,fullblock conv=fsync 2>&1) ||
    { echo "$said" >&2; exit 1; }
  # A connection that breaks looks like the end of the input. Starting a program is most of what a small file costs.
  [[ $said == *$'\n'"$size byte"* ]] || { echo "$path arrived incomplete" >&2; exit 1; }
  chmod "$mode" -- "$part"
  mv -fT -- "$part" "$path"
done
