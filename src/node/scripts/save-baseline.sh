#!/bin/bash
# Defines save_baseline PATH..., which keeps a copy of each file.
: "${baseline_dir:?}" "${saved_version:?}" "${kubelet_config:?}"

save_baseline() {
  (($#)) || return 0
  local draft=$baseline_dir/.draft
  rm -rf "$draft" && install -d -m 700 "$baseline_dir" "$draft"
  cp -p -t "$draft" -- "$@"
  [[ " $* " != *" $kubelet_config "* ]] ||
    echo "$(stat -Lc %i-%Y-%s "$(command -v kubelet)") $(kubelet --version)" >"$draft/${saved_version##*/}"
  # A copy that was cut short would pass for the right text.
  sync "$draft"/*
  mv -t "$baseline_dir" "$draft"/*
  rmdir "$draft"
}
