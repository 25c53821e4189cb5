#!/bin/bash
# Runs kubeadm
# Takes `joins` or `plain`, and then kubeadm's arguments.
set -euo pipefail
: "${runtime_dir:?}" "${pid_file:?}" "${pending_record:?}" "${node_record:?}" "${founding_record:?}"
: "${baseline_dir:?}" "${baseline_files[@]:?}" "${private_files[@]:?}"

umask 022
install -d -m 700 "$runtime_dir"
trap 'rm -f "$pid_file" "$runtime_dir"/*.conf' EXIT
# Through tee, kubeadm runs on when keeladm is killed, where it would die at its next line of output.
(echo $BASHPID >"$pid_file" && exec kubeadm "${@:2}") 2>&1 </dev/null | tee -p "$runtime_dir/kubeadm.log"
for path in "${private_files[@]}"; do [[ ! -e $path ]] || chmod 600 "$path"; done
# The same command records the result, so that a node is never left joined and unrecorded.
[[ $1 == joins ]] || exit 0
rm -rf "$baseline_dir"
written=()
for path in "${baseline_files[@]}"; do [[ ! -e $path ]] || written+=("$path"); done
save_baseline "${written[@]}"
mv "$pending_record" "$node_record"
rm -f "$founding_record"
