#!/bin/bash
# Puts staged parts of the runtime in the place of the installed ones
# Takes FOLDER... A program that is running carries on, and one that starts meanwhile is whole.
set -euo pipefail

for root; do
  while IFS= read -r -d '' file; do
    path=${file#"$root"}
    draft=${path%/*}/.keeladm-new
    mkdir -p "${path%/*}"
    cp -dT --preserve=mode,timestamps --remove-destination -- "$file" "$draft"
    [[ -L $draft ]] || sync -- "$draft"
    mv -T -- "$draft" "$path"
  done < <(find "$root" ! -type d -print0)
done
