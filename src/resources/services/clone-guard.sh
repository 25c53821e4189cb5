#!/bin/bash
# Keeps a clone of this node from signing in as the node.
# A clone has all that is on the node's disk, and only its address can tell it apart. At boot that may come late.
: "${node_record:?}" "${identity_record:?}"

[[ -e $node_record ]] || exit 0
field() { grep -oP -m1 "^  \"$1\": \"\K[^\"]+" "$2"; }
address=$(field address "$node_record")
until [[ -n $(ip -o address show to "$address") ]]; do
  ((told++)) || echo "this host has the disk of the node $(field nodeName "$identity_record"), but not its address $address; a clone must be reinstalled" >&2
  ((SECONDS < 60)) || exit 1
  sleep 1
done
