#!/bin/bash
# Serves the files in transit to other hosts
# Takes FOLDER ADDRESS:PORT, and ends when the heartbeats on its input do. A bare host has no server but systemd's.
set -euo pipefail
: "${server_id:?}" "${grace_seconds:?}"

# A file's name is random, and so is also the only thing that a host must know to be given it.
answer() {
  read -r -t 5 -n 80 name && [[ $name =~ ^[0-9a-f]{32}\.(public|private)$ ]] || return
  if [[ $name == *.public ]]; then
    exec cat "$name"
  fi
  exec openssl enc -aes-256-ctr -pbkdf2 -iter 1 -pass file:key -bufsize 65536 -in "$name"
}

cd -- "$1"
exec 3< <(
  exec setpriv --reuid "$server_id" --regid "$server_id" --clear-groups --no-new-privs --pdeathsig TERM \
    systemd-socket-activate --accept --inetd --listen "$2" bash --norc -c "$(declare -f answer); answer" 2>&1 </dev/null
)
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
read -r said <&3
[[ $said == Listening* ]] || { echo "$said" >&2; exit 1; }
cat <&3 &>/dev/null &
echo listening
while read -r -t "$grace_seconds"; do :; done
