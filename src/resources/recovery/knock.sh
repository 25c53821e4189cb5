#!/bin/bash
# Prints each address at which a port answers.
# Takes the port, for how many seconds to hold each connection, and the addresses.
set -euo pipefail

for address in "${@:3}"; do
  # shellcheck disable=SC2016 # The inner shell expands them.
  timeout $((3 + $2)) bash -c 'exec 3<>"/dev/tcp/$0/$1" && echo "$0" && sleep "$2"' "$address" "$1" "$2" 2>/dev/null &
done
wait
