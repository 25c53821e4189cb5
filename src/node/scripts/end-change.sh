#!/bin/bash
# Ends a change
# The files that it has replaced are kept, since they may have been edited by hand.
set -euo pipefail
: "${previous_dir:?}" "${replaced_dir:?}" "${time_format:?}" "${changeable_paths[@]:?}"

folder=$replaced_dir/$(date -u "$time_format")
for path in "${changeable_paths[@]}"; do
  for old in "$previous_dir"/{,manifests/}"${path##*/}"; do
    [[ ! -e $old ]] || cmp --silent "$old" "$path" || { install -d -m 700 "$folder" && cp -a "$old" "$folder/"; }
  done
done
rm -rf "$previous_dir"
