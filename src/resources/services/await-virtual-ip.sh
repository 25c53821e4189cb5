#!/bin/bash
# Waits until this host holds the addresses, or stands by for them.
# keepalived needs two seconds to see that the API is ready, and two more to see that nobody else has an address.
set -euo pipefail
: "${unit:?}"

for address; do
  until [[ -n $(ip -o address show to "$address") ]] || ((SECONDS >= 6)); do sleep 0.2; done
done
systemctl is-active --quiet "$unit" && exit
journalctl --unit "$unit" --lines 5 --output cat >&2
exit 1
