#!/bin/bash
# Puts back the kubelet and the files from before a change
set -euo pipefail
: "${previous_dir:?}" "${kept_paths[@]:?}"

for path in "${kept_paths[@]}" "$(command -v kubelet)"; do
  old=$previous_dir/${path##*/}
  [[ ! -e $old || $old -ef $path ]] || cp -aT --remove-destination "$old" "$path"
done
