#!/bin/bash
# Takes a file from another host
# Takes FOLDER ADDRESS PORT SIZE SHA256, and the file's name as input, where other users cannot see it.
set -euo pipefail

cd -- "$1"
address=$2 port=$3 size=$4
IFS= read -r name

# In pieces, so that a transfer that stalls ends soon, however large the file is.
receive() {
  local left piece=$((16 << 20))
  for ((left = $1; left > 0; left -= piece)); do
    timeout 60 dd bs=256K count=$((left < piece ? left : piece)) iflag=count_bytes,fullblock status=none <&3 || return
  done
}
plain() {
  if [[ $name == *.public ]]; then
    receive "$size"
  else
    # The salt comes first.
    receive $((size + 16)) | openssl enc -d -aes-256-ctr -pbkdf2 -iter 1 -pass file:key -bufsize 65536
  fi
}

# Bash itself would wait for minutes at a firewall that drops.
# shellcheck disable=SC2016 # The inner shell expands these.
timeout 3 bash --norc -c ': <>"/dev/tcp/$0/$1"' "$address" "$port" || { echo "no connection" >&2; exit 1; }
exec 3<>"/dev/tcp/$address/$port"
echo "$name" >&3
umask 022
[[ $(plain | tee "$name" | sha256sum) == "$5 "* ]] || { rm -f "$name"; echo "the file did not arrive whole" >&2; exit 1; }
