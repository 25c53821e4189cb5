#!/bin/bash
# Keeps the originals of files
# Takes PATH...
set -euo pipefail
: "${originals_dir:?}" "${kept_dir:?}" "${absent_dir:?}"

for path; do
  # A copy that is there already is the first, and stays.
  [[ ! -e $kept_dir$path && ! -L $kept_dir$path && ! -e $absent_dir$path ]] || continue
  [[ -e $path || -L $path ]] || { install -D /dev/null "$absent_dir$path" && continue; }
  mkdir -p "$kept_dir${path%/*}"
  cp -aT --remove-destination -- "$path" "$originals_dir/draft"
  sync -f "$originals_dir"
  mv -T "$originals_dir/draft" "$kept_dir$path"
done
