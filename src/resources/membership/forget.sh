#!/bin/bash
# Deletes all that the host has of its cluster
set -euo pipefail
: "${kubelet_unit_path:?}" "${copied_files:?}" "${etcd_data:?}" "${kubernetes_dir:?}" "${generation_dir:?}"
: "${state_dir:?}" "${identity_record:?}" "${versions_dir:?}" "${audit_dir:?}"

[[ ! -e $kubelet_unit_path ]] || systemctl disable --quiet kubelet 2>/dev/null || true
restore_originals
[[ ! -e $copied_files ]] || xargs -0r rm -f -- <"$copied_files"
rm -rf "$etcd_data/member" "$kubernetes_dir/tmp" "$generation_dir" "$audit_dir"
rmdir "${audit_dir%/*}" 2>/dev/null || true
# The stamp goes last, so that a reset which is cut short is still recognised as this cluster's to finish.
find "$state_dir" -mindepth 1 ! -path "$identity_record" -delete
rm -rf "$versions_dir" "$state_dir"
