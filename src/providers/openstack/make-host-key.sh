#!/bin/bash
# Makes the next host key, and prints its public half
set -euo pipefail
: "${next_key:?}"

# cloud-init may still be installing, and must not write the old key again.
timeout 600 cloud-init status --wait &>/dev/null || true
rm -f "$next_key"{,.pub}
ssh-keygen -q -t ed25519 -N '' -C '' -f "$next_key"
sync "$next_key"{,.pub}
cat "$next_key.pub"
