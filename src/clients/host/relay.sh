#!/bin/bash
# Relays a TCP connection
# Takes ADDRESS PORT.
set -euo pipefail

# A host's own idea of localhost may lack a family.
if [[ $1 == localhost ]]; then
  exec 3<>"/dev/tcp/127.0.0.1/$2" || exec 3<>"/dev/tcp/::1/$2"
else
  exec 3<>"/dev/tcp/$1/$2"
fi
cat <&0 >&3 &
cat <&3 &
# Whichever direction ends first ends the other.
wait -n || true
# shellcheck disable=SC2046 # Each process id is a word.
kill $(jobs -p) 2>/dev/null || true
