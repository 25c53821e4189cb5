#!/bin/bash
# keeladm's CNI plugin, which holds a pod back until the agent has put its NetworkPolicies in force
set -euo pipefail
: "${sandboxes_dir:?}" "${agent_unit:?}"

sandbox=$sandboxes_dir/${CNI_CONTAINERID:-}
case ${CNI_COMMAND:-} in
  VERSION) echo '{"cniVersion":"1.0.0","supportedVersions":["1.0.0"]}' ;;
  DEL) rm -f "$sandbox".{draft,request,result} ;;
  ADD)
    umask 077
    mkdir -p "$sandboxes_dir"
    { echo "${CNI_ARGS:-}" && cat; } >"$sandbox.draft"
    mv "$sandbox".{draft,request}
    until [[ -e $sandbox.result ]]; do
      if ((SECONDS > 30)); then
        echo "{\"cniVersion\":\"1.0.0\",\"code\":11,\"msg\":\"the pod's NetworkPolicies are not in force yet; see journalctl -u $agent_unit\"}"
        exit 1
      fi
      sleep "0.$((SECONDS > 1 ? 2 : 0))2"
    done
    cat "$sandbox.result"
    ;;
esac
