#!/bin/bash
# Restarts the agent, and sees that it stays up
set -euo pipefail
: "${agent_unit:?}"

process_id() { systemctl show --property MainPID --value "$agent_unit"; }
systemctl restart "$agent_unit"
first=$(process_id)
sleep 3
[[ $first != 0 && $first == "$(process_id)" ]] || { echo "the agent does not stay up" >&2 && exit 1; }
