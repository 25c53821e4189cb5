#!/bin/bash
# Keeps the files to go back to
# Takes the subject of the change.
set -euo pipefail
: "${previous_dir:?}" "${kept_paths[@]:?}"

# A copy that is already there was left by a run that was killed. It is the last state known to work, so it stays.
[[ ! -e $previous_dir ]] || { [[ $1 != recovery ]] || echo "$1" >"$previous_dir/subject"; exit 0; }
draft=$previous_dir.part
rm -rf "$draft" && mkdir "$draft"
for path in "${kept_paths[@]}"; do [[ ! -e $path ]] || cp -a "$path" "$draft/"; done
ln -f "$(command -v kubelet)" "$draft/" 2>/dev/null || cp -a "$(command -v kubelet)" "$draft/"
echo "$1" >"$draft/subject"
sync "$draft"/*
mv "$draft" "$previous_dir"
