#!/bin/bash
# Runs a hook
# Takes its variables, each as NAME=VALUE.
set -euo pipefail
: "${hook_path:?}" "${hook_log:?}" "${hook_seconds:?}"

(umask 077 && : >"$hook_log")
status=0
# Its output goes to a file, so that it runs on if keeladm is killed, and a daemon that it starts holds no pipe open.
env "$@" timeout "$hook_seconds" "$hook_path" </dev/null &>"$hook_log" || status=$?
rm "$hook_path"
tail -n 8 "$hook_log"
exit "$status"
