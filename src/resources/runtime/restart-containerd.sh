#!/bin/bash
# Restarts containerd
# Takes the plugins that must not fail. If it does not serve Kubernetes then, it prints why, and gets its earlier settings back.
set -euo pipefail
: "${originals_changed:?}" "${undo_dir:?}"

failed=cri
serves() {
  local plugins type id rest
  plugins=$(ctr plugins list) || return
  while read -r type id rest; do
    [[ $rest != *error || " $* " != *" $type.$id "* ]] || { failed=$id && return 1; }
  done <<<"$plugins"
  [[ $(ctr plugins list id==cri) =~ \ ok\ *$ ]]
}

mkdir -p "${originals_changed%/*}"
touch "$originals_changed" "$undo_dir/changed"
systemctl daemon-reload
systemctl reset-failed containerd.service 2>/dev/null || true
# Not a stop and a start: Docker's unit may require containerd's, and would stay down.
if systemctl restart containerd.service && serves "$@"; then
  # In one step, or a kill would leave half of the change to be undone.
  rm -rf "$undo_dir.done" && mv -T "$undo_dir" "$undo_dir.done" && rm -rf "$undo_dir.done"
else
  journalctl --unit containerd.service --lines 200 --output cat | grep -E "^containerd: |failed to load plugin.*$failed" | tail -n 1 || true
  put_back '*'
  systemctl reset-failed containerd.service && systemctl restart containerd.service
  rm -rf "$undo_dir"
  exit 1
fi
