#!/bin/bash
# Puts staged programs in the place of the installed ones
# Takes VERSION PROGRAM...
set -euo pipefail
: "${versions_dir:?}"

from=$versions_dir/$1 && shift
for name; do
  target=$(command -v "$name" || echo "/usr/local/bin/$name")
  if [[ $from/$name -ef $target ]]; then continue; fi
  ln -f "$from/$name" "$target.new" 2>/dev/null || install "$from/$name" "$target.new"
  mv "$target.new" "$target"
done
